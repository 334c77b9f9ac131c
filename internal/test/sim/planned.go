package sim

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// plannedHandling is long enough for calls to be under way through each step.
const plannedHandling = 40 * time.Millisecond

func (w *world) handling() time.Duration {
	if w.plannedWork {
		return plannedHandling
	}
	return w.plan.handling
}

// doPlannedWork switches healthy nodes' roles and restarts them while tills
// make sales and repeat them. No sale may be charged twice, or end unknown.
func (w *world) doPlannedWork() {
	w.logf("planned work begins")
	w.plannedWork = true
	scopes := map[wire.Terminal][]*sale{} // Holders of the data key repeat each other's sales too.
	sell := func() {
		t := pick(w, w.terminals...)
		scope, _ := t.terminal.Group()
		sales := append(scopes[scope], t.till.newSale())
		scopes[scope] = sales
		t.till.try(sales[len(sales)-1], 1).planned = true
		t.till.try(pick(w, sales...), 1).planned = true
		if w.replicated() {
			pick(w, t.users...).want(2)
		}
		t.kick()
	}
	for range 4 {
		for range 3 {
			sell()
			w.pass(w.upTo(plannedHandling / 2))
		}
		w.planStep(sell)
	}
	w.await(patience, w.unfinished)
	if w.replicated() {
		w.await(patience, w.undelivered)
	} else {
		w.crashAfterAReply()
	}
	w.plannedWork = false
	w.mark("planned work")
}

// crashAfterAReply kills the primary as soon as a till has its reply. That sale was not in
// flight, so a retry must get the same reply.
func (w *world) crashAfterAReply() {
	w.pass(w.timeout())
	w.await(patience, w.factsUnderWay) // A new process is sent them all, which takes a while on a narrow path.
	t := pick(w, w.terminals...)
	s := t.till.newSale()
	sell := func() {
		t.till.try(s, 1).planned = true
		t.kick()
		for giveUp := w.now.Add(patience); w.now < giveUp && t.till.unfinished() != ""; {
			w.pass(100 * time.Microsecond)
		}
		w.await(0, t.till.unfinished)
	}
	sell()
	primary := w.pair[slices.IndexFunc(w.pair, func(n *pairNode) bool { return n.half.Primary() })]
	primary.kill(w.chance(0.5))
	sell()
	primary.start()
	w.pass(w.timeout())
}

func (w *world) planStep(sell func()) {
	switch w.rand.IntN(5) {
	case 0:
		w.switchOver()
	case 1, 2:
		w.switchRapidly(sell)
	default:
		if w.replicated() {
			w.restartInTurn(sell)
			break
		}
		stopping := pick(w, w.pair, w.pair, w.pair[:1], w.pair[1:])
		for _, n := range stopping[w.rand.IntN(len(stopping)):] {
			w.restartAsPlanned(n, sell)
		}
	}
	sell()
	w.await(patience, w.noPrimary)
}

// switchOver reports whether a primary gave its role away.
func (w *world) switchOver() bool {
	i := slices.IndexFunc(w.nodes, func(n *nodeParty) bool { return n.up && n.machine.Primary() })
	if i < 0 {
		return false
	}
	w.nodes[i].kick()
	return w.nodes[i].machine.Switchover() == nil
}

// switchRapidly takes each role away again within a few hops, so that roll calls, facts
// and notes are still on their way.
func (w *world) switchRapidly(sell func()) {
	hop := w.plan.delay + 100*time.Microsecond
	for range 2 + w.rand.IntN(6) {
		sell()
		for giveUp := w.now.Add(time.Second); !w.switchOver() && w.now < giveUp; {
			w.pass(hop / 4)
		}
		w.pass(w.upTo(pick(w, hop, 4*hop, 8*hop, plannedHandling)))
	}
	w.mark("rapid switchovers")
}

// restartAsPlanned may return before the new process can take a role.
func (w *world) restartAsPlanned(n *pairNode, sell func()) {
	w.await(patience, w.noPrimary)
	n.stop()
	sell()
	w.await(patience, n.stillUp)
	if w.primaries() == 0 {
		w.fail("%s stopped without handing its role over", n.name)
	}
	if w.chance(0.3) {
		n.disk = nil // The other node has every fact, and must send them all.
		n.start()
		w.pass(300 * time.Millisecond)
	}
	n.start()
	w.pass(w.upTo(w.timeout() + 2*w.cfg.Failover.Beat))
}

func (w *world) factsUnderWay() string {
	for _, n := range w.pair {
		if !n.assembly.Embedded.Facts.Delivered() {
			return n.name + " has facts that the other node lacks"
		}
	}
	return ""
}

// restartInTurn stops a quorum's nodes, mostly its primaries, each as soon as the last is back.
func (w *world) restartInTurn(sell func()) {
	for range 1 + w.rand.IntN(3) {
		w.await(patience, w.noPrimary)
		pick(w, w.leader(), w.leader(), pick(w, w.quorum...)).terminate()
		sell()
		w.await(patience, w.stillStopping)
		w.pass(w.upTo(w.timeout()))
	}
}

func (n *pairNode) stillUp() string {
	if n.up {
		return n.name + " does not stop"
	}
	return ""
}

func (w *world) noPrimary() string {
	if w.primaries() != 1 {
		return "there is not one primary"
	}
	return ""
}
