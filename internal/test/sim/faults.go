package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A fault strikes once, and arranges its own end.
type fault string

const (
	killNode     fault = "kill a node"
	killArbiter  fault = "kill an arbiter"
	killUpstream fault = "kill the upstream"
	killTerminal fault = "kill a terminal"
	pauseHost    fault = "pause a host"
	cutOneWay    fault = "cut one way"
	isolateNode  fault = "isolate a node"
	deafenNode   fault = "deafen a node"
	narrowHost   fault = "drop large datagrams"
	playBack     fault = "play back"
	giveCommand  fault = "give a command"
	killAll      fault = "kill every node"
	loseDisk     fault = "lose a disk"
	strand       fault = "strand entries"
	feignDeath   fault = "give a false proof of death"
)

var faults = []fault{killNode, killArbiter, killUpstream, killTerminal, pauseHost, cutOneWay, isolateNode, deafenNode, playBack, giveCommand,
	killAll, loseDisk, strand, narrowHost, feignDeath}

const longestFault = 400 * time.Millisecond

func (w *world) strike() {
	if !w.storm || len(w.plan.faults) == 0 {
		return
	}
	w.after(w.upTo(2*w.plan.faultGap), w.strike)
	f := pick(w, w.plan.faults...)
	w.logf("fault: %s", f)
	w.mark(string(f))
	switch node := w.victim(); f {
	case killNode:
		if w.mayCrash() {
			w.restart(node.host)
		}
	case killAll:
		for _, n := range w.nodes {
			if w.mayCrash() {
				w.restart(n.host)
			}
		}
	case loseDisk:
		w.loseDisk()
	case strand:
		w.strand()
	case feignDeath:
		if w.plan.quorum > 0 && node.up {
			node.reportDeath()
		}
	case killArbiter:
		if len(w.arbiters) > 0 {
			w.restart(pick(w, w.arbiters...).host)
		}
	case killUpstream:
		w.restart(w.upstream.host)
	case killTerminal:
		w.restart(pick(w, w.terminals...).host)
	case pauseHost:
		h := pick(w, node.host, pick(w, w.hosts...))
		h.pause()
		w.during(h.resume)
	case cutOneWay:
		w.during(w.network.cut(pick(w, w.hosts...), pick(w, w.hosts...), everything))
	case isolateNode:
		w.cutOff(node.host, everything, true)
	case deafenNode:
		w.cutOff(node.host, 1<<pick(w, wire.Control, wire.Requests, wire.Confirms, wire.Responses), false)
	case narrowHost:
		w.narrowHost()
	case playBack:
		w.network.playBack()
	case giveCommand:
		node.after(0, func() {
			if w.storm {
				node.mode.command()
			}
		})
	}
}

// victim is more often the primary than not.
func (w *world) victim() *nodeParty {
	n := pick(w, w.nodes...)
	for range len(w.nodes) - 1 {
		if !n.up || !n.machine.Primary() {
			n = pick(w, w.nodes...)
		}
	}
	return n
}

// during ends a fault after a while, unless the storm's end has done so.
func (w *world) during(end func()) {
	w.after(w.upTo(longestFault), func() {
		if w.storm {
			end()
		}
	})
}

func (w *world) restart(h *host) {
	h.kill(w.chance(0.5))
	w.during(h.start)
}

func (w *world) cutOff(h *host, which audiences, bothWays bool) {
	var mends []func()
	for _, other := range w.hosts {
		mends = append(mends, w.network.cut(other, h, which))
		if bothWays {
			mends = append(mends, w.network.cut(h, other, which))
		}
	}
	w.during(func() {
		for _, mend := range mends {
			mend()
		}
	})
}
