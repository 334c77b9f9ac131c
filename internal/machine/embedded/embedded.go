// Package embedded puts a connector inside a pair's node, for a server that does
// not speak the protocol. The node forwards as it always does; its forwards and the
// confirms for them are passed in memory. The confirm group, which then has no
// other use, carries the facts that the two nodes' connectors share.
package embedded

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Options say how the connector is made and run.
type Options struct {
	Connector receiver.ConnectorOptions
	// Serve is given the connector once, and returns the machine to drive: the
	// connector itself, or one around it.
	Serve func(*receiver.Connector) machine.Machine

	// The rest are optional.
	Facts   []facts.Set                           // The nodes share these besides the connector's own.
	Process func(relay.Processor) relay.Processor // It wraps the user's processor, which may be nil.
	Attach  func(*Machine)                        // It is given the machine once.
}

// A Machine is a node and its connector.
type Machine struct {
	Connector *receiver.Connector
	// Facts is for the driver to restore and to journal.
	Facts *facts.Store

	node     *pair.Machine
	served   machine.Machine
	nodeOut  *wire.Outbox
	ownOut   *wire.Outbox // It holds what the connector has for the node.
	datagram wire.Datagram

	reading wire.Reading // It is the last that the connector was given.

	heardAt       mono.Time // Another process was last heard then.
	isolatedAfter time.Duration
	succession
}

// New wraps a node that was made with env. Origin is the wall time at which the
// machine's clock was zero.
func New(env machine.Env, node *pair.Machine, origin time.Time, now mono.Time, opts Options) *Machine {
	m := &Machine{node: node, nodeOut: env.Out, ownOut: wire.NewOutbox(env.Config.Network.MTU - wire.IPOverhead)}
	m.datagram.Sender = env.Self
	own := env
	own.Out = m.ownOut
	m.Connector = receiver.NewConnector(own, opts.Connector, origin, func(now mono.Time, fact []byte) { m.Facts.Record(now, fact) })
	m.Facts = facts.NewStore(env, origin, now, append(m.Connector.Facts(), opts.Facts...)...)
	m.Connector.Stops = node.Relay.Stops
	m.served = opts.Serve(m.Connector)
	node.Relay.OnKeyed = m.overhear
	node.Relay.OnRollCallReply = m.Connector.OverhearReply
	m.heardAt, m.isolatedAfter = now, 2*env.Keepalive()
	if opts.Attach != nil {
		opts.Attach(m)
	}
	return m
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Sender != m.node.Self {
		m.heardAt = now
	}
	if d.Audience == wire.Confirms {
		m.hearPeer(now, d)
		return
	}
	m.node.Receive(now, d)
	m.followNode(now)
	m.followClock(now)
}

// Isolated reports whether the node hears nobody: no terminal, no arbiter and no peer.
func (m *Machine) Isolated(now mono.Time) bool { return now.Sub(m.heardAt) > m.isolatedAfter }

// Settings returns the settings as the node has them.
func (m *Machine) Settings() *settings.Snapshot { return m.node.Settings.Snapshot() }

// followClock tells a backup's connector the primary's time, so that a deadline
// means the same after a failover.
func (m *Machine) followClock(now mono.Time) {
	if r := m.node.PrimaryClock(); r != m.reading {
		m.reading = r
		m.Connector.FollowClock(m.node.Other().Echoed, now, r)
	}
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	m.followNode(now)
	m.Connector.Tend(now, m.node.Primary())
	m.doubting = m.Connector.DoubtOrphans(now)
	next := m.exchange(now)
	if m.doubting {
		next = now
	}
	m.followStop(now)
	m.tellPeer(now)
	if m.node.Relay.SinceOutcome(now) == 0 {
		m.Facts.Hurry(now) // Or a crash could make unknown what a caller has been told.
	}
	return min(next, m.Facts.Advance(now))
}

// exchange advances the node and the connector, and gives each what the other has for it.
func (m *Machine) exchange(now mono.Time) mono.Time {
	m.served.Advance(now)
	m.pass(now, m.ownOut, wire.Confirms, m.node)
	next, _ := m.forward(now)
	// What the connector answers at once, such as an open, goes out in the same turn.
	next = min(next, m.served.Advance(now))
	if !m.pass(now, m.ownOut, wire.Confirms, m.node) {
		return next
	}
	after, more := m.forward(now)
	if more {
		return now
	}
	return min(next, after)
}

// forward advances the node, and reports whether it had anything for the connector.
func (m *Machine) forward(now mono.Time) (next mono.Time, forwarded bool) {
	next = m.node.Advance(now)
	m.followNode(now)
	return next, m.pass(now, m.nodeOut, wire.Forwards, m.served)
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
