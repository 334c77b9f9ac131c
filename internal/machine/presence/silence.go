package presence

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// An idle cluster sends next to nothing on its data groups, so a switch that has stopped
// passing one would show only when it is needed. A pair's nodes therefore send each other
// a pulse on the groups that they hear.
const (
	pulseEvery  = 150 * time.Millisecond
	silentAfter = 5 // A group is silent once so many pulses have been missed.
)

var pulsed = [...]wire.Audience{wire.Requests, wire.Confirms}

type silence struct {
	// Partner is set in a pair's node. It returns the other node, or zero while that is not heard.
	Partner func() wire.Sender

	pulseAt mono.Time
	missed  [wire.Audiences]int // Each counts the pulses since that group was last heard.
}

func (m *Machine) noteSound(d *wire.Datagram) {
	if d.Sender != m.env.Self {
		m.missed[d.Audience] = 0
	}
}

// pulse does what is due, and returns when it must next be called.
func (m *Machine) pulse(now mono.Time) mono.Time {
	if m.Partner == nil {
		return mono.Never
	}
	if now < m.pulseAt {
		return m.pulseAt
	}
	m.pulseAt = now.Add(pulseEvery)
	partner := m.Partner()
	for _, group := range pulsed {
		if partner == (wire.Sender{}) {
			m.missed[group] = 0
			continue
		}
		m.missed[group]++
		m.env.Send(wire.Route{Audience: group, To: partner.Address()}, wire.KindPresence, &m.self)
	}
	return m.pulseAt
}

// SilentGroups returns the groups on which nothing arrives, though the other node sends to them.
func (m *Machine) SilentGroups() (groups []wire.Audience) {
	for _, group := range pulsed {
		if m.missed[group] >= silentAfter {
			groups = append(groups, group)
		}
	}
	return groups
}
