package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/sender"
)

// changeReplicas is a last act for replicas that are whole and quiet.
func (w *world) changeReplicas() {
	if !w.chance(0.4) {
		return
	}
	w.await(patience, w.disagreement)
	switch {
	case w.backend == inService && w.cfg.Quorum.Ack == config.AckMemory && w.chance(0.5):
		w.loseLastEntries()
	case w.plan.quorum == 1:
		w.grow()
	case w.backend == inService && w.chance(0.6):
		w.plantDifference()
		return
	default:
		w.recoverFromOne()
	}
	w.sendMore()
	w.await(patience, w.undelivered)
	w.await(patience, w.disagreement)
}

func (w *world) sendMore() {
	for _, t := range w.terminals {
		t.finish()
	}
	w.await(patience, w.unfinished)
}

// startRequests leaves some requests under way.
func (w *world) startRequests() {
	for _, t := range w.terminals {
		pick(w, t.users...).want(1 + w.rand.IntN(4))
	}
	w.pass(w.upTo(60 * time.Millisecond))
}

func (w *world) leader() *quorumNode {
	return w.quorum[slices.IndexFunc(w.quorum, func(n *quorumNode) bool { return n.up && n.quorum.Primary() })]
}

// restartWith starts a process from a file that names only the given nodes.
func (h *host) restartWith(nodes ...config.Node) {
	shared, own := h.w.cfg, *h.w.cfg
	own.Nodes, h.w.cfg = nodes, &own
	h.kill(false)
	h.start()
	h.w.cfg = shared
}

// join invites a new node whose file names the first, and starts it.
func (w *world) join(name string) {
	w.addQuorumNode(name)
	w.network.init(w)
	n := w.quorum[len(w.quorum)-1]
	entry := config.Node{Name: n.name, Address: n.node}
	w.await(time.Second, func() string { return describe(w.leader().quorum.AddMember(entry)) })
	n.restartWith(w.cfg.Nodes[0], entry)
}

func describe(err error) string {
	if err != nil {
		return err.Error()
	}
	return ""
}

// grow makes three nodes of one, and then the new ones must do without it.
func (w *world) grow() {
	if w.operators != nil { // Their checks assume that the members stay the same.
		return
	}
	for _, name := range []string{"b", "c"} {
		w.startRequests()
		w.join(name)
		w.await(patience, w.shortOfVoters)
	}
	w.pass(300 * time.Millisecond) // A terminal asks for the members five times a second.
	w.quorum[0].kill(true)
	w.sendMore()
	w.mend()
	w.mark("a quorum of one grew")
}

// loseLastEntries cuts the power once the nodes have run far ahead of their disks.
func (w *world) loseLastEntries() {
	u := w.terminals[0].users[0]
	u.t.closing, w.plan.handOver = false, 0
	u.want(1)
	w.pass(200 * time.Millisecond) // Its open must be synced.
	u.t.hoarding = w.chance(0.5)   // It then holds answers that it has not acknowledged.
	for _, n := range w.quorum {
		n.stall = time.Second
	}
	for range 60 {
		u.want(1)
		w.pass(5 * time.Millisecond)
	}
	for _, n := range w.quorum {
		n.stall = 0
		n.kill(true)
	}
	w.loseEntries()
	old := u.stream
	wasOpen := old != nil && old.State() == sender.Open
	w.mend()
	w.await(5*time.Second, func() string {
		if wasOpen && old == u.stream {
			return "a stream goes on, though the log has lost answers that its terminal holds"
		}
		return ""
	})
	u.t.hoarding = false
}

// recoverFromOne loses every disk but one.
func (w *world) recoverFromOne() {
	if w.operators != nil {
		return
	}
	w.startRequests()
	survivor := pick(w, w.quorum...)
	w.logf("only %s keeps its state", survivor.name)
	for _, n := range w.quorum {
		if n != survivor {
			n.kill(true)
			n.disk, n.crashed = nil, false
		}
	}
	w.await(5*time.Second, func() string { return describe(survivor.quorum.Refound()) })
	w.loseEntries()
	clear(w.digests)
	w.mend()
	w.await(5*time.Second, w.noPrimary)
	w.acceptLoss()
	w.await(patience, w.shortOfVoters)
	w.mark("recovered from one disk")
}

// plantDifference gives some nodes replies of their own. Those stop if a majority agrees, and no others.
func (w *world) plantDifference() {
	w.planted = true
	alike := map[int]int{}
	for _, n := range w.quorum {
		n.quirk = pick(w, 0, 0, 0, 1, 2, 3)
		alike[n.quirk]++
	}
	inMajority := func(n *quorumNode) bool { return 2*alike[n.quirk] > len(w.quorum) }
	decided := slices.ContainsFunc(w.quorum, inMajority)
	for before := w.deliveries(); w.deliveries() == before; { // A Processor may reject all that is sent.
		w.sendMore()
		w.await(patience, w.undelivered)
	}
	verdicts := func() string {
		for _, n := range w.quorum {
			if n.outvoted && (!decided || inMajority(n)) {
				w.fail("%s stopped, though no majority differs from it", n.name)
			}
			if decided && !inMajority(n) && n.up {
				return n.name + " is outvoted, and runs on"
			}
			if want := len(w.quorum) - alike[n.quirk]; !decided && len(n.status().Quorum.Replica.DiffersFrom) != want {
				return fmt.Sprintf("%s does not say that it differs from %d nodes", n.name, want)
			}
		}
		return ""
	}
	w.await(5*time.Second, verdicts)
	w.sendMore()
	w.await(5*time.Second, verdicts)
	switch {
	case !decided:
		w.mark("no majority agrees")
	case len(alike) > 1:
		w.mark("node outvoted")
	}
}
