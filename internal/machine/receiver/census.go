package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// The registers keep the time by Machine.served, as the streams do.

func (m *Machine) registerOf(terminal wire.Address) *queues.Register {
	r := m.registers.Get(terminal)
	if r == nil {
		r = &register{address: terminal}
		m.registers.Add(terminal, r)
	}
	return &r.Register
}

// A register lists the streams that one process keeps going: a terminal, or a quorum's leader.
type register struct {
	queues.Register
	address wire.Address
}

func (m *Machine) onCensus(c *wire.Census) {
	if r := m.registers.Get(c.Return); r == nil || !r.Agrees(mono.Time(m.served), c, m.env.Keepalive()) {
		m.env.Send(toNodes, wire.KindRecount, c)
	}
}

func (m *Machine) sweepRegisters() {
	for r := range m.registers.All() {
		if r.Len() == 0 {
			m.registers.Remove(r.address)
		}
	}
}

// vouched returns when the stream was last known to be kept going.
func (s *Stream) vouched() time.Duration { return max(s.heard, time.Duration(s.entry.Vouched())) }
