package sender

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func openStream(window int) (*Machine, *Stream) {
	cfg := &config.Config{Upstream: config.Upstream{StreamTimeout: time.Minute}, Limits: config.Limits{QueueBytes: 16 << 20}}
	m := New(machine.Env{Config: cfg, Rand: rand.New(rand.NewPCG(1, 2)), Out: wire.NewOutbox(1472)}, ByGroup())
	s := m.Open(0, window, func() {})
	s.end.onOpened(0, &wire.Notice{StreamHeader: wire.StreamHeader{Ticket: wire.Ticket{Number: 1}}})
	return m, s
}

// A rolling restart brings new clocks, and the last primary has never heard the first.
func TestWaitingDeadlinesOutlastSeveralPrimaries(t *testing.T) {
	m, s := openStream(8)
	send := func() {
		var q wire.Request
		m.SetDeadline(0, &q, time.Second)
		s.Send(&q)
	}
	for _, id := range []wire.ClockID{1, 2} {
		m.clocks.observe(0, wire.Reading{Clock: id, Time: 5000})
		send()
		send()
	}
	// The first clock comes back once, with a reading that was delayed.
	for _, id := range []wire.ClockID{1, 3, 4} {
		m.clocks.observe(100, wire.Reading{Clock: id, Time: 4000})
	}
	want := []wire.Reading{{Clock: 4, Time: 4100}, {Clock: 1, Time: 5200}, {Clock: 2, Time: 5200}}
	if got := m.clocks.readFor(200, s.end); !slices.Equal(got, want) {
		t.Errorf("a roll call would be told %v, want %v", got, want)
	}
}

// Otherwise streams that were busy once would use up limits.queue_bytes for good.
func TestAnIdleStreamHoldsNoMemory(t *testing.T) {
	const window = 4096
	m, s := openStream(window)
	for range window {
		s.Send(new(wire.Request))
		s.end.Answers.Append([]byte{byte(wire.Replied)}, nil)
		s.Read()
	}
	s.Acknowledge(0)
	for now := mono.Time(0); now < mono.Time(3*time.Second); now = now.Add(100 * time.Millisecond) {
		m.Advance(now)
	}
	if used := m.uplink.Bytes(); used > 0 {
		t.Fatalf("it holds %d bytes", used)
	}
}
