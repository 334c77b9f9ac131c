package sim

import (
	"fmt"
	"time"
)

// patience bounds each wait for progress. It allows for the longest backoff, and
// for a slow handler working through a full window.
const patience = 30 * time.Second

func (w *world) weather() {
	w.storm = true
	for _, h := range w.hosts {
		w.after(w.upTo(40*time.Millisecond), h.start)
	}
	start := w.upTo(w.plan.faultGap)
	if w.plan.quorum > 0 && w.chance(0.8) { // Otherwise most faults would strike before its founding.
		start += 350 * time.Millisecond
	}
	w.after(start, w.strike)
	w.pass(w.plan.storm)
}

func (w *world) play() {
	w.weather()
	w.logf("the storm is over")
	w.storm = false
	w.mend()
	w.operators.lift()
	w.settleJournal()
	w.leaveDamage()
	for _, t := range w.terminals {
		t.finish()
	}
	w.await(patience, w.unfinished)
	w.await(patience, w.undelivered)
	if w.split() {
		w.mend()
	}
	w.awaitStablePrimary()

	w.logf("all is mended")
	swaps, mayElect := w.swaps, w.termWillRise()
	w.mend()
	w.await(time.Second, w.unsettled)
	w.await(patience, w.disagreement)
	w.pass(w.timeout())
	if w.swaps != swaps && !mayElect {
		w.fail("the roles swapped when the last damage was mended")
	}
	if w.plan.connector && w.cfg.Upstream.StreamTimeout > time.Second && w.chance(0.8) {
		w.doPlannedWork()
	}
	w.meetGreedyTerminal()
	if timeout := w.cfg.Upstream.StreamTimeout; timeout < time.Second {
		w.await(4*timeout, w.leaked)
	}
	if w.replicated() {
		w.changeReplicas()
	} else {
		w.loseQuorumState()
	}
	for _, h := range w.hosts {
		h.retire()
	}
}

func (w *world) timeout() time.Duration {
	return time.Duration(w.cfg.Failover.PrimaryMisses+1) * w.cfg.Failover.Beat
}

func (w *world) mend() {
	w.network.mend()
	for _, h := range w.hosts {
		h.resume()
		h.start()
	}
}

// leaveDamage kills members and cuts the control group between them at random,
// but for one node and one arbiter, or else both nodes, that stay alive and hear each other.
func (w *world) leaveDamage() {
	if w.chance(0.3) {
		return
	}
	if w.plan.quorum > 0 {
		w.damageMinority()
		return
	}
	if w.chance(0.2) {
		w.loseArbiters()
		return
	}
	node, arbiter := pick(w, w.nodes...).host, pick(w, w.arbiters...).host
	members := w.members()
	for _, from := range members {
		if from != node && from != arbiter && w.chance(0.25) {
			from.kill(w.chance(0.5))
		}
		for _, to := range members {
			spared := from == node && to == arbiter || from == arbiter && to == node
			if from != to && !spared && w.chance(0.3) {
				w.network.cut(from, to, controlOnly)
			}
		}
	}
}

// loseArbiters kills every arbiter, and restarts the primary so that the role falls vacant.
func (w *world) loseArbiters() {
	for _, a := range w.arbiters {
		a.kill(w.chance(0.5))
	}
	for _, n := range w.pair {
		if n.up && n.half.Primary() {
			w.mark("vacant with no arbiter")
			n.kill(w.chance(0.5))
			n.start()
		}
	}
}

func (w *world) members() (hosts []*host) {
	for _, n := range w.nodes {
		hosts = append(hosts, n.host)
	}
	for _, a := range w.arbiters {
		hosts = append(hosts, a.host)
	}
	return hosts
}

func (w *world) unfinished() string {
	for _, t := range w.terminals {
		if missing := t.unfinished(); missing != "" {
			return missing
		}
	}
	return ""
}

func (w *world) primaries() (n int) {
	for _, node := range w.nodes {
		if node.up && node.machine.Primary() {
			n++
		}
	}
	return n
}

func (w *world) awaitStablePrimary() {
	since, swaps, calm := w.now, w.swaps, 3*w.timeout()
	if f := w.cfg.Failover; w.plan.quorum > 0 { // A leader may take this long to miss its majority.
		calm = time.Duration(2*f.BackupMisses+5) * f.Beat
	}
	w.await(3*time.Second, func() string {
		if w.primaries() != 1 || w.swaps != swaps {
			since, swaps = w.now, w.swaps
		}
		// An offer that has just been made is a swap that has begun.
		if w.now.Sub(since) < calm || w.now.Sub(w.offeredAt) < w.timeout() {
			return fmt.Sprintf("there is no stable primary: %d claim the role, after %d swaps", w.primaries(), w.swaps)
		}
		return ""
	})
}

func (w *world) unsettled() string {
	for _, n := range w.pair {
		if following, heaviest := n.status().Following, w.cfg.Arbiters[0].Name; following == nil || *following != heaviest {
			return fmt.Sprintf("%s does not follow the heaviest arbiter", n.name)
		}
	}
	return ""
}

// leaked is for when every terminal has closed its streams or died.
func (w *world) leaked() string {
	for _, n := range w.nodes {
		if s := n.status(); s.Streams != 0 || s.QueuedBytes != 0 {
			return fmt.Sprintf("%s still holds %d streams and %d bytes", n.name, s.Streams, s.QueuedBytes)
		}
		if c := n.connector; c != nil && (c.Counts().Streams != 0 || c.Counts().Bytes != 0) {
			return fmt.Sprintf("the connector of %s still holds %+v", n.name, c.Counts())
		}
	}
	for _, n := range w.quorum {
		if leak := n.replicaLeaked(); leak != "" {
			return leak
		}
	}
	return w.upstream.leaked()
}
