package contact

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A revoked key still opens, so that its holder can be told why nothing else happens.

var revokedRecord = wire.AppendRecord(nil, wire.KindRevoked, nil)

type refusal struct {
	address wire.Address
	wire.Delivery
}

// refuses reports whether a datagram's key is revoked, and if so has its sender told.
func (m *Machine) refuses(d *wire.Datagram) bool {
	if !m.settings.Revoked(d.Terminal) {
		return false
	}
	m.Refused++
	if len(d.Records) > 0 {
		m.refusals.Push(refusal{d.Sender.Address(), wire.Delivery{Role: wire.ToTerminal, Terminal: d.Terminal, Key: d.Key}})
	}
	return true
}

// followSettings forgets the terminals that a change of the settings has revoked.
// Nothing more is then sealed for them.
func (m *Machine) followSettings(now mono.Time) {
	settings := m.opts.Settings()
	if settings == m.settings {
		return
	}
	m.settings = settings
	for s := range m.contacts.All() {
		if c := &s.Value; settings.Revoked(c.terminal) {
			m.refusals.Push(refusal{c.address, c.delivery(now, s.Heard)})
			m.contacts.Remove(s)
		}
	}
}

func (m *Machine) sendRefusals() {
	for m.refusals.Len() > 0 {
		r := m.refusals.Pop()
		m.env.Out.AddPacket(toTerminal(r.address), r.Delivery, revokedRecord)
	}
}
