package sender

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Otherwise streams that were busy once would use up limits.queue_bytes for good.
func TestAnIdleStreamHoldsNoMemory(t *testing.T) {
	cfg := &config.Config{Upstream: config.Upstream{StreamTimeout: time.Minute}, Limits: config.Limits{QueueBytes: 16 << 20}}
	m := New(machine.Env{Config: cfg, Rand: rand.New(rand.NewPCG(1, 2)), Out: wire.NewOutbox(1472)}, ByGroup())
	const window = 4096
	s := m.Open(0, window, func() {})
	s.end.onOpened(0, &wire.Notice{StreamHeader: wire.StreamHeader{Ticket: wire.Ticket{Number: 1}}})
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
