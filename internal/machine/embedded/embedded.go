// Package embedded puts the upstream machine inside a node, for a server that
// does not speak the protocol. The node forwards as it always does; its forwards
// and the confirms for them are passed in memory, and reach no socket.
package embedded

import (
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Node is a machine that forwards: one of a pair, or a member of a quorum.
type Node interface {
	machine.Machine
	// Epoch is that of which the node is primary, or zero.
	Epoch() wire.Epoch
}

// Options say how the upstream is made and run.
type Options struct {
	Connector receiver.Connector
	// Serve is given a fresh upstream at the start and whenever the node's epoch
	// changes. It returns the machine to drive: that one, or one around it. The
	// driver should cancel the calls for the one before, whose answers go nowhere.
	Serve func(*receiver.Machine) machine.Machine
}

// A Machine is a node and its own upstream.
type Machine struct {
	node Node
	opts Options
	out  *wire.Outbox // The node's.

	env      machine.Env // The upstream's, with an outbox of its own.
	epoch    wire.Epoch
	upstream *receiver.Machine
	served   machine.Machine
	datagram wire.Datagram
}

// New wraps a node that was made with env.
func New(env machine.Env, node Node, opts Options) *Machine {
	m := &Machine{node: node, opts: opts, out: env.Out, env: env}
	m.datagram.Sender = env.Self
	m.renew()
	return m
}

// renew starts a tenure with no streams: what became of those of the last one is
// known only to their terminals.
func (m *Machine) renew() {
	if m.upstream != nil {
		m.upstream.Resign()
	}
	m.epoch = m.node.Epoch()
	if m.epoch == 0 {
		m.out.Drop(wire.Forwards) // They were for the last upstream.
	}
	m.env.Out = wire.NewOutbox(m.env.Config.Network.MTU - wire.IPOverhead)
	m.upstream = receiver.New(m.env, receiver.Options{OneAtATime: true, Connector: &m.opts.Connector})
	m.served = m.opts.Serve(m.upstream)
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience != wire.Confirms { // No upstream on the network is ours.
		m.node.Receive(now, d)
		m.followEpoch()
	}
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.followEpoch()
	m.served.Advance(now)
	m.pass(now, m.env.Out, wire.Confirms, m.node)
	next, _ := m.forward(now)
	// What the upstream answers at once, such as an open, goes out in the same turn.
	next = min(next, m.served.Advance(now))
	if !m.pass(now, m.env.Out, wire.Confirms, m.node) {
		return next
	}
	after, more := m.forward(now)
	if more {
		return now
	}
	return min(next, after)
}

// forward advances the node, and reports whether it had anything for the upstream.
func (m *Machine) forward(now mono.Time) (next mono.Time, forwarded bool) {
	next = m.node.Advance(now)
	m.followEpoch()
	return next, m.pass(now, m.out, wire.Forwards, m.served)
}

func (m *Machine) followEpoch() {
	if m.node.Epoch() != m.epoch {
		m.renew()
	}
}

// pass moves one audience's packets from an outbox to a machine, and reports
// whether there were any.
func (m *Machine) pass(now mono.Time, from *wire.Outbox, a wire.Audience, to machine.Machine) bool {
	packets := from.Packets(a)
	for _, p := range packets {
		d := &m.datagram
		d.Counter++
		d.Route, d.Records = wire.Route{Audience: a, To: p.To}, p.Records
		to.Receive(now, d)
	}
	from.Drop(a)
	return len(packets) > 0
}
