package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

// loseQuorumState is a last act for a quorum that is whole and quiet: every node
// comes back with an old state directory, or an empty one.
func (w *world) loseQuorumState() {
	if w.plan.quorum == 0 || !w.chance(0.15) {
		return
	}
	if w.chance(0.5) {
		w.restoreBackup()
	} else {
		w.emptyEveryNode()
	}
	w.handOverMore()
	w.await(patience, w.undelivered)
}

func (w *world) handOverMore() {
	w.plan.handOver = 1
	for _, t := range w.terminals {
		t.finish()
	}
	w.await(patience, w.unfinished)
}

// restoreBackup backs the nodes up while they hold a backlog, and puts that back once
// it has been delivered. The ledger objects to any repeat until the operator has
// accepted the loss, and to one without the flag after that.
func (w *world) restoreBackup() {
	w.await(patience, w.backlogLeft)
	if w.hasSmallLimit() { // Nothing can leave the backlog meanwhile.
		w.cfg.Quorum.BacklogBytes, w.cfg.Limits.Streams = 1<<30, 1000
		w.pass(w.timeout() + 4*w.plan.syncing)
		w.restartQuorum(func(int, *quorumNode) {})
		w.await(patience, w.noPrimary)
	}
	for _, n := range w.quorum {
		w.network.cut(n.host, w.upstream.host, everything)
	}
	w.handOverMore()
	w.pass(w.timeout() + 4*w.plan.syncing) // From memory, the log follows in the background.
	var backups []map[string][]byte
	for _, n := range w.quorum {
		backups = append(backups, n.disk.Files())
	}
	if w.chance(0.5) { // The backup then lacks whole terms, and not only the end of one.
		w.restartQuorum(func(int, *quorumNode) {})
	}
	w.mend()
	w.handOverMore()
	w.await(patience, w.undelivered)
	w.await(patience, w.backlogLeft)
	w.pass(w.timeout() + 4*w.plan.syncing)

	w.logf("every node is restored from a backup")
	w.restartQuorum(func(i int, n *quorumNode) {
		n.disk = simdisk.New(w.rand.Uint64())
		for _, name := range slices.Sorted(maps.Keys(backups[i])) {
			n.disk.Put(name, backups[i][name])
		}
	})
	w.await(5*time.Second, w.lossUnnoticed)
	w.mark("restored state noticed")
	old := w.deliveries()
	w.pass(200 * time.Millisecond)
	if w.deliveries() != old {
		w.fail("the old backlog was delivered without an operator's word")
	}
	w.upstream.forgetAll()
	w.acceptLoss()
	w.await(patience, w.backlogLeft)
}

// emptyEveryNode leaves just one party that remembers the quorum.
func (w *world) emptyEveryNode() {
	w.await(patience, w.backlogLeft)
	w.pass(w.timeout() + 4*w.plan.syncing)
	w.logf("every node loses its state")
	var forgetful []*host
	if w.plan.journal || w.chance(0.5) {
		for _, t := range w.terminals {
			forgetful = append(forgetful, t.host)
		}
	} else {
		forgetful = append(forgetful, w.upstream.host)
	}
	if w.plan.journal {
		forgetful = append(forgetful, w.upstream.host)
	}
	for _, h := range forgetful {
		h.kill(true)
	}
	w.restartQuorum(func(_ int, n *quorumNode) { n.disk = nil })
	w.mend()
	w.pass(600 * time.Millisecond)
	for _, n := range w.quorum {
		if n.status().Epoch != 0 {
			w.fail("a second quorum was founded without an operator's word")
		}
	}
	w.await(0, w.lossUnnoticed)
	w.mark("second founding refused")
	w.acceptLoss()
	w.await(patience, w.shortOfVoters)
}

// restartQuorum stops every node, lets change have its disk, and starts it again.
func (w *world) restartQuorum(change func(int, *quorumNode)) {
	for _, n := range w.quorum {
		n.kill(true)
	}
	clear(w.committed)
	for i, n := range w.quorum {
		change(i, n)
		n.start()
	}
}

func (w *world) lossUnnoticed() string {
	if !slices.ContainsFunc(w.quorum, func(n *quorumNode) bool { return len(n.status().LostState) > 0 }) {
		return "no node reports the lost state"
	}
	return ""
}

func (w *world) acceptLoss() {
	w.await(5*time.Second, func() string {
		for _, n := range w.quorum {
			_ = n.quorum.Accept() // It is given again until no node reports the loss.
			n.kick()
		}
		if w.lossUnnoticed() == "" {
			return "the loss is still reported after the operator's word"
		}
		return ""
	})
}

func (w *world) backlogLeft() string {
	for _, n := range w.quorum {
		if s := n.status(); s.Quorum.Backlog > 0 || s.Quorum.DeadLetters > 0 {
			return n.name + " still has a backlog or dead letters"
		}
	}
	return ""
}

// deliveries counts the handler's answers.
func (w *world) deliveries() (n int) {
	for _, a := range w.ledger {
		for _, e := range a.requests {
			n += len(e.answers)
		}
	}
	return n
}
