package receiver

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/wire"
)

// journalled returns a machine with the least memory that a file may give it.
func journalled() *Machine {
	cfg := &config.Config{Upstream: config.Upstream{StreamTimeout: time.Minute}, Limits: config.Limits{Streams: 1000, QueueBytes: 16 << 20, IdempotencyBytes: 8 << 20}}
	return New(machine.Env{Config: cfg, Rand: rand.New(rand.NewPCG(1, 2)), Out: wire.NewOutbox(1472)}, Options{Journal: true})
}

func commit(m *Machine) {
	m.writeDirty()
	m.Durable(math.MaxInt64)
}

func opened(t *testing.T, m *Machine) *Stream {
	t.Helper()
	id := machine.RandomID(m.env.Rand)
	m.onNotice(wire.KindOpen, &wire.Notice{StreamHeader: wire.StreamHeader{Stream: id}})
	s := m.streams.Get(id)
	if s == nil {
		t.Fatalf("an open was refused, with %d bytes in use", m.Counts().Bytes)
	}
	return s
}

// send reports whether there was room for the request.
func send(m *Machine, s *Stream, kind wire.RequestKind, body []byte) bool {
	item := append([]byte{byte(kind)}, body...)
	stored := s.requests.Store(&wire.Segment{
		First: s.requests.Have() + 1, Data: item, Shape: wire.ItemPart, Fragment: wire.Fragment{Length: uint32(len(item))},
	})
	m.store.changed(s)
	commit(m)
	return !stored.Refused
}

// resume does what a terminal does to take a name.
func resume(t *testing.T, m *Machine, name string) *Stream {
	t.Helper()
	s := opened(t, m)
	send(m, s, wire.Claim, []byte(name))
	m.Next(new(Delivery))
	if s.Name() != name {
		t.Fatalf("the claim of %q was not answered, with %d bytes in use", name, m.answers.Used())
	}
	return s
}

func TestANameWithoutAHolderKeepsOnlyWhatIsUnread(t *testing.T) {
	const names, events = 4, 10_000
	m := journalled()
	for i := range names {
		s := resume(t, m, strconv.Itoa(i))
		for range events {
			if err := m.Push(s, nil); err != nil {
				t.Fatal(err)
			}
		}
		commit(m)
		m.acknowledge(s, wire.Acked{Outcomes: 1, Events: wire.Seq(events - i)})
		m.end(s, Closed)
	}
	m.sweep()
	if m.answers.Used() > names*events {
		t.Fatalf("a few empty events take %d bytes", m.answers.Used())
	}
}

func TestNamesThatFillTheMemoryCanStillBeResumed(t *testing.T) {
	m := journalled()
	var streams []*Stream
	for i := range 4 {
		streams = append(streams, resume(t, m, strconv.Itoa(i)))
	}
	for _, s := range streams {
		for m.Push(s, make([]byte, 1000)) == nil {
		}
		m.end(s, Expired)
	}
	m.sweep()
	if unread := streams[0].answers.Len(); resume(t, m, "0").answers.Len() != unread {
		t.Fatal("the new holder was not given the events")
	}
}

func TestAClaimPassesTheRequestsThatWaitForItsMemory(t *testing.T) {
	t.Run("the holders are gone", func(t *testing.T) { claimWithNoMemory(t, true) })
	t.Run("the holders do not read", func(t *testing.T) { claimWithNoMemory(t, false) })
}

func claimWithNoMemory(t *testing.T, expire bool) {
	m := journalled()
	var named, others []*Stream
	for i := range 40 {
		named, others = append(named, resume(t, m, strconv.Itoa(i))), append(others, opened(t, m))
	}
	reply := make([]byte, wire.MaxBody)
	for _, s := range named {
		commit(m)
		m.acknowledge(s, wire.Acked{Outcomes: 1})
	}
	for _, s := range named {
		send(m, s, wire.Run, nil)
		if d := new(Delivery); m.Next(d) {
			m.Answer(d.Stream, d.Seq, wire.Replied, reply)
		}
		if expire {
			m.end(s, Expired)
		}
	}
	size := wire.MaxBody
	for _, s := range others {
		for size > 0 && !send(m, s, wire.Run, reply[:size]) {
			size /= 2
		}
	}
	m.sweep()
	if m.Ready() || m.requests.Fits(wire.MaxKey) {
		t.Fatalf("the memory is not full: %d and %d bytes", m.requests.Used(), m.answers.Used())
	}
	if s := resume(t, m, "0"); s.answers.Bytes() < len(reply) {
		t.Fatal("the new holder was not given the reply")
	}
}

// An event would take the place of the answer to the claim.
func TestAStreamIsNotOfferedForEventsBeforeItsClaimIsAnswered(t *testing.T) {
	m := journalled()
	s := m.newStream(wire.StreamHeader{Ticket: wire.Ticket{Number: 1}}, "desk")
	s.maybeRanThrough, m.restoring[1] = 1, &restoring{Stream: s} // A crash between "may have started" and the answer leaves this.
	if used := m.Restored(); len(used) > 0 || m.streams.Len() != 1 {
		t.Fatalf("%d of %d streams were offered", len(used), m.streams.Len())
	}
}
