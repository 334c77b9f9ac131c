package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A pairNode is one half of a pair.
type pairNode struct {
	*nodeParty
	half *pair.Machine
}

func (w *world) addPairNode(name string) {
	n := &pairNode{}
	n.nodeParty = w.addNode(name, n, wire.Control, wire.Requests, wire.Confirms, wire.Responses)
	w.pair = append(w.pair, n)
}

func (n *pairNode) boot(env machine.Env, now mono.Time) {
	opts := pair.Options{Name: n.name, Started: n.wall(), WatchPort: 1}
	opts.Relay.Processor = n.processor()
	if n.w.plan.connector {
		opts.Relay.Policy = relay.ForConnector{}
	}
	n.half = pair.New(env, now, opts)
	n.start(n.half, n.half.Member, n.half.Relay)
	if n.w.plan.connector {
		n.driven = n.embed(env)
	}
	n.opener.Overhear[wire.Responses] = true
}

func (n *pairNode) halt(power bool) {
	n.sumUp()
	for _, other := range n.w.pair {
		// The kernel tells a peer that is watching, if the host is still there to do so.
		if dead := n.self; !power && other.up && other.half.Watch().Sender == dead {
			other.after(n.w.upTo(time.Millisecond), func() { other.half.PeerDied(dead) })
		}
	}
}

func (n *pairNode) command() {
	if n.half.Primary() {
		_ = n.half.Switchover()
	} else {
		_ = n.half.Promote()
	}
}

type arbiterParty struct {
	*host
	machine *arbitration.Machine
}

func newArbiter(w *world, name string) *arbiterParty {
	a := &arbiterParty{}
	a.host = w.addHost(name, a, wire.Control)
	return a
}

func (a *arbiterParty) boot(env machine.Env, _ mono.Time) {
	a.machine = arbitration.New(env, a.name, a.wall())
	a.w.operators.restore(a.machine.Member)
}

func (a *arbiterParty) halt(bool) {}

func (a *arbiterParty) Receive(now mono.Time, d *wire.Datagram) { a.machine.Receive(now, d) }

func (a *arbiterParty) Advance(now mono.Time) mono.Time {
	next := a.machine.Advance(now)
	a.w.observe(a.machine.Member)
	return next
}
