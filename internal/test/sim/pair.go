package sim

import (
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A pairNode is one half of a pair.
type pairNode struct {
	*nodeParty
	half     *pair.Machine
	assembly *assembly.Pair
	volume   // It has the connector's facts.
	stopping bool
}

func (w *world) addPairNode(name string) {
	n := &pairNode{}
	n.nodeParty = w.addNode(name, n, assembly.PairAudiences.Hear...)
	n.owner = n.host
	w.pair = append(w.pair, n)
}

func (n *pairNode) boot(env machine.Env, now mono.Time) {
	n.assembly = assembly.NewPair(env, now, assembly.PairOptions{Options: n.options(), Connector: n.newConnector(env)})
	n.half = n.assembly.Pair
	n.adopt(&n.assembly.Node)
	n.hearResponses(false)
	n.stopping = false
	if e := n.assembly.Embedded; e != nil {
		err := n.open(facts.JournalOptions)
		if err == nil {
			err = n.log.Replay(e.Facts.Restore)
		}
		if err != nil {
			n.w.fail("%s cannot restore its facts: %v", n.name, err)
		}
	}
}

func (n *pairNode) Advance(now mono.Time) mono.Time {
	next := n.nodeParty.Advance(now)
	n.hearResponses(n.assembly.NeedsResponses())
	if e := n.assembly.Embedded; e != nil {
		n.noteHeld()
		n.submit(&e.Facts.Batch, e.Facts.Durable)
	}
	if n.stopping && n.machine.Stopped() {
		n.after(0, func() { n.kill(false) })
	}
	return next
}

func (n *pairNode) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience == wire.Responses && d.To != wire.Everyone && !n.w.plan.connector {
		n.w.mark("response overheard in place of a confirm")
	}
	n.nodeParty.Receive(now, d)
}

// hearResponses joins or leaves the response group.
func (n *pairNode) hearResponses(on bool) {
	n.opener.Overhear[wire.Responses] = on
	n.hears &^= 1 << wire.Responses
	if on {
		n.hears |= 1 << wire.Responses
	}
}

func (n *pairNode) halt(power bool) {
	n.sumUp()
	n.hangUp(power)
	if e := n.assembly.Embedded; e != nil && (!n.stopping || power || !n.close(&e.Facts.Batch)) {
		n.crash(power)
	}
	if !power {
		n.reportDeath()
	}
}

func (n *pairNode) command() {
	if n.half.Primary() {
		_ = n.half.Switchover()
	} else {
		_ = n.half.Promote()
	}
}

// stop is a SIGTERM. The process ends once its machine says so.
func (n *pairNode) stop() {
	n.stopping = true
	n.machine.Stop()
	n.kick()
}

type arbiterParty struct {
	*host
	machine *arbitration.Machine
	process machine.Machine // It is the presence layer, around the machine.
}

func newArbiter(w *world, name string) *arbiterParty {
	a := &arbiterParty{}
	a.host = w.addHost(name, a, wire.Control)
	return a
}

func (a *arbiterParty) boot(env machine.Env, _ mono.Time) {
	a.machine = arbitration.New(env, a.name, a.wall())
	a.process = a.present(env, wire.PartyMember, wire.Control, a.machine)
	a.w.operators.restore(a.machine.Member)
}

func (a *arbiterParty) halt(bool) {}

func (a *arbiterParty) Receive(now mono.Time, d *wire.Datagram) { a.process.Receive(now, d) }

func (a *arbiterParty) Advance(now mono.Time) mono.Time {
	next := a.process.Advance(now)
	a.w.observe(a.machine.Member)
	return next
}
