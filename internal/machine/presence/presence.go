// Package presence wraps a party's machine, and speaks for the process: it
// answers pings, says which release and keys it has, and on a node remembers
// what the terminals and the upstream said. Requests never depend on it.
package presence

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// Even a terminal with no stream announces itself, so that a rotation does not
	// retire the key that it still uses.
	announceEvery = 2 * time.Second
	forgetAfter   = 3*announceEvery + time.Second
)

// A Host is what the driver knows of the process.
type Host interface {
	DataKeys() wire.Keyring
	Joined() uint8
}

// Options describe the process.
type Options struct {
	Party         wire.Party
	Name, Version string
	Send          []wire.Audience
	Host          Host
}

// A Machine is a machine.Machine around another.
type Machine struct {
	// Trace, if set, answers a trace record. An answer that is too long is dropped.
	Trace func(now mono.Time, question []byte) (answer []byte)
	// Keys, if set, describes the idempotency keys in each announcement.
	Keys func() wire.KeyUsage
	// AtShare, if set, lists the terminals that are at their share in each announcement.
	AtShare func() []wire.AtShare
	silence

	env        machine.Env
	opts       Options
	inner      machine.Machine
	self       wire.Presence
	announceAt mono.Time
	others     container.Recent[wire.Terminal, wire.Address, Other]
}

// An Other is a terminal or the upstream, as a node has heard it.
type Other struct {
	wire.Presence
	Issued bool // It is a terminal with a key of its own.
}

// New wraps inner.
func New(env machine.Env, opts Options, inner machine.Machine) *Machine {
	return &Machine{env: env, opts: opts, inner: inner, self: wire.Presence{Party: opts.Party, Name: opts.Name, Version: opts.Version}}
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	m.noteSound(d)
	// A ping must not count as traffic, which decides between the nodes.
	traffic := len(d.Records) == 0
	records := d.Records
	for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
		switch kind {
		case wire.KindPing:
			m.onPing(d, body)
		case wire.KindPresence:
			m.onPresence(now, d, body)
		case wire.KindTrace:
			m.onTrace(now, d, body)
		case wire.KindCheck:
			m.onCheck(d, body)
		case wire.KindCheckReply, wire.KindListen:
		default:
			traffic = true
		}
	}
	if traffic {
		m.inner.Receive(now, d)
	}
}

// onPing answers on every group of the ping's key, so that its sender can tell
// which way a group is blocked.
func (m *Machine) onPing(d *wire.Datagram, body []byte) {
	var ping wire.Ping
	if m.opts.Party == wire.PartyTerminal || !ping.Decode(body) {
		return
	}
	p := m.self
	p.Joined, p.Heard, p.Full = m.opts.Host.Joined(), d.Audience, ping.Full
	answer := p.AppendTo(nil)
	if p.Full {
		answer = m.env.Out.Fill(answer)
	}
	for _, a := range m.opts.Send {
		if a != wire.Forwards && (a == wire.Control) == (d.Audience == wire.Control) && (d.Role == wire.Trusted || a == wire.Responses) {
			m.env.Out.Add(wire.Route{Audience: a, To: d.Sender.Address()}, wire.KindPresence, answer)
		}
	}
}

// onCheck shows a node that its unicast arrives.
func (m *Machine) onCheck(d *wire.Datagram, body []byte) {
	if d.Role == wire.ToTerminal {
		m.env.Out.Add(wire.Route{Audience: wire.Requests}, wire.KindCheckReply, body[:min(len(body), 8)])
	}
}

func (m *Machine) onTrace(now mono.Time, d *wire.Datagram, body []byte) {
	if m.Trace == nil {
		return
	}
	if answer := m.Trace(now, body); len(answer) > 0 && len(answer) <= wire.MaxRecord {
		m.env.Out.Add(wire.Route{Audience: m.opts.Send[0], To: d.Sender.Address()}, wire.KindTraced, answer)
	}
}

func (m *Machine) onPresence(now mono.Time, d *wire.Datagram, body []byte) {
	var p wire.Presence
	if m.opts.Party != wire.PartyMember || d.To != wire.Everyone || !p.Decode(body) {
		return
	}
	if d.Role == wire.FromTerminal { // The seal says who it is, whatever the record does.
		p = wire.Presence{Party: wire.PartyTerminal, Name: d.Terminal.Name, Version: p.Version, Data: p.Data}
	}
	if d.Terminal.Issued() {
		p.Data = wire.Keyring{Current: d.Key}
	}
	address := d.Sender.Address()
	if p.Party == wire.PartyUpstream {
		address = wire.Everyone // There is one, so a restart replaces it.
	}
	o := m.others.Get(address)
	if o == nil {
		group, limit := d.Terminal.Group()
		o = m.others.Add(now, group, address, limit)
	}
	o.Value, o.Heard = Other{p, d.Terminal.Issued()}, now
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	pulseAt := m.pulse(now)
	if keys := m.opts.Host.DataKeys(); now >= m.announceAt || keys != m.self.Data {
		m.self.Data, m.announceAt = keys, now.Add(announceEvery)
		if m.Keys != nil {
			m.self.Keys = m.Keys()
		}
		if m.AtShare != nil {
			m.self.AtShare = m.AtShare()
		}
		if m.opts.Party != wire.PartyMember {
			m.env.Send(wire.Route{Audience: m.opts.Send[0]}, wire.KindPresence, &m.self)
		}
		m.others.Forget(now.Add(-forgetAfter))
	}
	return min(m.inner.Advance(now), m.announceAt, pulseAt)
}

// Others returns the terminals and the upstream that were heard lately.
func (m *Machine) Others() []Other {
	list := make([]Other, 0, m.others.Len())
	for o := range m.others.All() {
		list = append(list, o.Value)
	}
	return list
}
