package sim

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// calm makes the network and the disks so quick that any wait for a beat stands out.
func (w *world) calm() {
	w.plan.delay, w.plan.syncing = 100*time.Microsecond, 100*time.Microsecond
	w.terminals[0].users[0].want(1)
	w.pass(time.Second)
}

// timeRequest sends one request, and returns how long its outcome takes.
func (w *world) timeRequest() time.Duration {
	u, began := w.terminals[0].users[0], w.now
	u.want(1)
	for len(u.backlog) > 0 || u.stream != nil && int(u.read) < len(u.account.requests) {
		if w.now.Sub(began) > patience {
			w.fail("a request has no outcome")
		}
		w.pass(100 * time.Microsecond)
	}
	return w.now.Sub(began)
}

// busy leaves a stream open, and requests on their way.
func (w *world) busy() {
	u := w.terminals[0].users[0]
	for u.stream == nil || int(u.read) == len(u.account.requests) {
		w.timeRequest()
		for range 8 {
			u.want(3)
			w.pass(w.upTo(300 * time.Microsecond))
		}
	}
}

// expectReason fails the run if a node becomes primary for any other.
func (w *world) expectReason(why wire.Reason) {
	w.onEvent = func(name string, e report.Event) {
		if e.Kind == report.KindRole && e.Role == report.Primary && e.Reason != why.String() {
			w.fail("%s became primary because %s", name, e.Reason)
		}
	}
}

func TestProofOfDeathElectsWithinABeat(t *testing.T) {
	for name, nodes := range map[string]int{"three": 3, "five": 5} {
		t.Run(name, func(t *testing.T) {
			scene(t, nodes, func(w *world) {
				w.calm()
				w.expectReason(wire.ReasonDied)
				for round := range 30 {
					w.busy()
					dead, witness := w.leader(), pick(w, w.followers()...)
					term, oneProof := dead.status().Epoch, round%2 == 0
					dead.kill(oneProof)
					if oneProof { // A firewall keeps the proof from the others.
						witness.after(0, func() { witness.quorum.PeerDied(dead.self) })
					}
					if gap := w.timeRequest(); gap >= w.cfg.Failover.Beat {
						w.fail("round %d: a request took %v", round, gap)
					}
					if now := w.leader().status().Epoch; now != term+1 {
						w.fail("round %d: term %d follows term %d, so the votes were split", round, now, term)
					}
					dead.start()
					w.await(patience, w.shortOfVoters)
					w.awaitStablePrimary()
					w.pass(w.upTo(w.cfg.Failover.Beat))
				}
			})
		})
	}
}

func TestWithoutProofMissedHeartbeatsElect(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.calm()
		w.expectReason(wire.ReasonSilent)
		w.leader().kill(true)
		if gap := w.timeRequest(); gap > 2*w.timeout() {
			w.fail("a request took %v", gap)
		}
	})
}

func TestAFalseProofCostsOneElection(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.calm()
		w.busy()
		alive := w.leader()
		term := alive.status().Epoch
		alive.reportDeath()
		w.pass(time.Second)
		if now := w.leader().status().Epoch; now != term+1 || w.primaries() != 1 {
			w.fail("%d primaries, in term %d after term %d", w.primaries(), now, term)
		}
	})
}

func TestAStoppingLeaderWaitsForVotersThatHaveJustStarted(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.calm()
		for beats := range 8 {
			leader := w.leader()
			for _, n := range w.followers() {
				n.stopping = true
				n.kill(false)
				n.start()
			}
			w.pass(time.Duration(beats) * w.cfg.Failover.Beat)
			w.expectReason(wire.ReasonShutdown)
			leader.stopping = true
			leader.quorum.Stop()
			leader.kick()
			w.pass(time.Second)
			if w.leader() == leader {
				w.fail("%s kept its role", leader.name)
			}
		}
	})
}
