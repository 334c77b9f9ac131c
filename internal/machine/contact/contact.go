// Package contact wraps a node's machine, and knows each terminal's process: whose
// key seals its responses, and whether they reach it by unicast. The machines within
// address a terminal and know nothing of that.
//
// A backup keeps its contacts just as the primary does. When it takes over, it has
// therefore derived their keys, and its kernel has resolved their addresses.
package contact

import (
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// forgetAfter lets an idle terminal lose two announcements of its presence.
const forgetAfter = 7 * time.Second

// Options say what the node within needs.
type Options struct {
	// Overheard reports whether the other node needs the responses too. It is nil in a
	// quorum, which has no groups: there the router alone knows the way to a terminal.
	Overheard func() bool
	// Settings returns those in force.
	Settings func() *settings.Snapshot
}

type contact struct {
	address  wire.Address
	terminal wire.Terminal
	// These come from its newest datagram, since anybody can send an old one again.
	counter uint64
	key     wire.KeyID
	source  netip.AddrPort

	unicast
	told
	reach
	listensUntil mono.Time // It is a tap until then.
}

type sighting = container.Sighting[wire.Terminal, wire.Address, contact]

// A Machine is a machine.Machine around another.
type Machine struct {
	// Refused counts the datagrams that came under revoked keys.
	Refused uint64
	// ByGroup counts the responses that went to the group, for want of unicast.
	ByGroup uint64

	env   machine.Env
	opts  Options
	inner machine.Machine

	contacts container.Recent[wire.Terminal, wire.Address, contact]
	sweepAt  mono.Time
	due      container.FIFO[*sighting] // They are to be sent a check.
	unechoed container.FIFO[*sighting] // They are to be asked for an echo.
	settings *settings.Snapshot
	refusals container.FIFO[refusal]
	taps
	broadcast
}

// New wraps inner.
func New(env machine.Env, opts Options, inner machine.Machine) *Machine {
	return &Machine{env: env, opts: opts, inner: inner, settings: new(settings.Snapshot)}
}

func (m *Machine) hasGroups() bool { return m.opts.Overheard != nil }

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Terminal.Issued() {
		m.followSettings(now)
		if m.refuses(d) {
			return
		}
	}
	if d.Audience == wire.Requests && len(d.Records) > 0 {
		m.onRequests(now, d)
	}
	m.inner.Receive(now, d)
}

func (m *Machine) onRequests(now mono.Time, d *wire.Datagram) {
	var s *sighting
	if d.Role == wire.FromTerminal {
		s = m.hear(now, d)
	}
	records := d.Records
	for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
		switch {
		case kind == wire.KindCheckReply && s != nil:
			m.onEcho(now, &s.Value, body)
			s.Value.onReply(d.Source, body)
		case (kind == wire.KindFrame || kind == wire.KindPresence) && s != nil:
			s.Value.expected = true
		case kind == wire.KindListen:
			m.onListen(now, s)
		}
	}
	if s != nil && s.Heard == now {
		m.checkSoon(now, s)
	}
}

func (m *Machine) hear(now mono.Time, d *wire.Datagram) *sighting {
	address := d.Sender.Address()
	s := m.contacts.Get(address)
	if s == nil {
		group, limit := d.Terminal.Group()
		s = m.contacts.Add(now, group, address, limit)
		s.Value = contact{address: address, terminal: d.Terminal}
	}
	if c := &s.Value; d.Counter > c.counter {
		s.Heard, c.counter, c.key, c.source = now, d.Counter, d.Key, d.Source
		m.askForEcho(now, s)
	}
	return s
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	next := m.inner.Advance(now)
	m.followSettings(now)
	if now >= m.sweepAt {
		m.sweepAt = now.Add(time.Second)
		m.contacts.Forget(now.Add(-forgetAfter))
		m.sweepTaps(now)
	}
	m.address(now)
	next = min(next, m.sendBroadcast(now))
	m.sendChecks(now)
	m.sendEchoRequests(now)
	m.sendRefusals()
	return next
}

// address says how each of the turn's responses is to be sealed and sent. One for a
// process that is no terminal stays under the data key.
func (m *Machine) address(now mono.Time) {
	out := m.env.Out
	overheard := m.hasGroups() && (m.opts.Overheard() || now < m.overheardUntil)
	public := true
	for i := range out.Packets(wire.Responses) {
		p := &out.Packets(wire.Responses)[i]
		if p.To == wire.Everyone {
			public = m.startBroadcast(now, p.Records)
			continue
		}
		s := m.contacts.Get(p.To)
		if s == nil {
			continue
		}
		p.Delivery = s.Value.delivery(now, s.Heard)
		if m.hasGroups() && !p.Direct.IsValid() {
			m.ByGroup++
		}
		if wire.Records(p.Records).IsGauge() {
			continue // Nobody else needs a copy.
		}
		to, records := p.To, p.Records // Adding a packet may move p.
		if overheard {
			out.AddPacket(toTerminal(to), wire.Delivery{}, records)
		}
		m.copyToTaps(now, &s.Value, records)
	}
	if !public || !m.hasGroups() {
		out.DropFor(toTerminal(wire.Everyone))
	}
}

func toTerminal(a wire.Address) wire.Route { return wire.Route{Audience: wire.Responses, To: a} }

func (c *contact) delivery(now, heard mono.Time) wire.Delivery {
	d := wire.Delivery{Role: wire.ToTerminal, Terminal: c.terminal, Key: c.key}
	d.Direct, d.Trial = c.proven, c.proven.IsValid() && now.Sub(heard) > trustFor
	return d
}
