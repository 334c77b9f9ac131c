package load

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/wire"
)

type terminal struct {
	*host
	r       *rig
	machine *sender.Machine
	streams []*stream

	opened, refused       int
	sent, replied, events int
}

// A stream keeps so many requests in flight.
type stream struct {
	*sender.Stream
	t        *terminal
	state    sender.State
	request  wire.Request
	keeps    int
	inFlight int
}

var bodies = make([]byte, wire.MaxBody)

// newTerminal returns a terminal with so many open streams.
func (r *rig) newTerminal(streams int) *terminal {
	t := &terminal{host: r.addHost(wire.Responses), r: r}
	t.env.Terminal = wire.NewTerminal("desk", 0)
	t.machine = sender.New(t.env, sender.ByGroup())
	t.Machine = t.machine
	for range streams {
		t.open()
	}
	r.await(5*time.Second, "open", func() bool { return t.opened == streams })
	return t
}

func (t *terminal) open() *stream {
	s := &stream{t: t, request: wire.Request{Body: bodies[:128]}}
	s.Stream = t.machine.Open(t.r.now, 4096, s.onChange)
	t.streams, t.next = append(t.streams, s), 0
	return s
}

func (s *stream) onChange() {
	t := s.t
	if s.state != s.State() {
		s.state = s.State()
		switch s.state {
		case sender.Open:
			t.opened++
		case sender.Refused:
			t.refused++
		default:
		}
	}
	if s.state != sender.Open {
		return
	}
	for kind, _, body, ok := s.Read(); ok; kind, _, body, ok = s.Read() {
		if kind == wire.Event {
			t.events++
			continue
		}
		if kind != wire.Replied || len(body) != len(s.request.Body) {
			t.r.Fatalf("an outcome of kind %d has %d bytes", kind, len(body))
		}
		s.inFlight--
		t.replied++
	}
	s.Acknowledge(t.r.now)
	s.keep(s.keeps)
}

func (s *stream) keep(n int) {
	s.keeps = n
	for s.inFlight < n && s.Fits(1, len(s.request.Body)) {
		s.send()
	}
}

func (s *stream) send() {
	s.Send(&s.request)
	s.inFlight++
	s.t.sent++
	s.t.next = 0
}

func (t *terminal) keep(n int) {
	for _, s := range t.streams {
		s.keep(n)
	}
}

// sendEach sends one request on each stream.
func (t *terminal) sendEach() {
	for _, s := range t.streams {
		s.send()
	}
}

func (t *terminal) caughtUp() bool { return t.replied == t.sent }

const calls = 100

// latency returns the mean round trip of calls on one stream, with pauses between them.
func (s *stream) latency() time.Duration {
	r, total := s.t.r, time.Duration(0)
	for range calls {
		r.run(time.Duration(r.rand.IntN(int(time.Millisecond))))
		s.send()
		total += r.await(time.Second, "answered", func() bool { return s.inFlight == 0 })
	}
	return total / calls
}

// rate returns the requests that are answered in a second.
func (t *terminal) rate() float64 {
	const span = 40 * time.Millisecond
	t.r.run(span)
	before := t.replied
	t.r.run(span)
	return float64(t.replied-before) / span.Seconds()
}
