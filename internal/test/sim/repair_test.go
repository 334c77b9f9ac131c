package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// These scenes are about a quorum's disks and hosts, and what an operator does about them.

func (w *world) followers() []*quorumNode {
	return slices.DeleteFunc(slices.Clone(w.quorum), func(n *quorumNode) bool { return !n.up || n.quorum.Primary() })
}

func (w *world) must(err error) {
	if err != nil {
		w.fail("%v", err)
	}
}

func TestSlowDisksElectAPrimary(t *testing.T) {
	const ms = time.Millisecond
	for _, stalls := range [][]time.Duration{
		{150 * ms, 150 * ms, 150 * ms},
		{600 * ms, 600 * ms, 600 * ms},
		{0, 0, 300 * ms},
		{0, 40 * ms, 400 * ms},
		{150 * ms, 150 * ms, 150 * ms, 150 * ms, 150 * ms},
		{0, 0, 100 * ms, 200 * ms, 300 * ms},
	} {
		t.Run(fmt.Sprint(stalls), func(t *testing.T) {
			scene(t, len(stalls), func(w *world) {
				limit := time.Second + 20*slices.Max(stalls)
				for i, n := range w.quorum {
					n.stall = stalls[i]
				}
				for range 2 {
					old := w.leader()
					old.kill(true)
					w.await(limit, w.noPrimary)
					old.start()
					w.await(limit, w.shortOfVoters)
					w.pass(limit / 3)
					w.await(0, w.noPrimary)
				}
				w.restartQuorum(func(int, *quorumNode) {})
				w.await(limit, w.noPrimary)
				for _, n := range w.quorum {
					n.stall = 0
				}
			})
		})
	}
}

func TestOneHungDiskHoldsUpNoElection(t *testing.T) {
	scene(t, 5, func(w *world) {
		w.followers()[0].stall = time.Hour
		for range 2 {
			old := w.leader()
			old.kill(true)
			w.await(500*time.Millisecond, w.noPrimary)
			old.start()
			w.pass(3 * time.Second)
		}
	})
}

func TestAChangeOfMembersOnSlowDisksKeepsThePrimary(t *testing.T) {
	scene(t, 3, func(w *world) {
		for _, n := range w.quorum {
			n.stall = 450 * time.Millisecond
		}
		swaps := w.swaps
		w.must(w.leader().quorum.AddMember(config.Node{Name: "d", Address: address(20)}))
		w.pass(3 * time.Second)
		if w.swaps != swaps || len(w.leader().status().Quorum.Members) != 4 {
			w.fail("%d swaps, and the members %v", w.swaps-swaps, w.leader().status().Quorum.Members)
		}
	})
}

func TestOnlyTheLogOfAMemoryQuorumWaitsToBeWritten(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.plan.syncing = 0
		leader, u := w.leader(), w.terminals[0].users[0]
		first := leader.quorum.Batch().Number()
		for range 200 {
			u.want(1)
			w.pass(time.Millisecond)
		}
		w.pass(50 * time.Millisecond)
		batches := leader.quorum.Batch().Number() - first
		if few := batches < 100; few != (w.cfg.Quorum.Ack == config.AckMemory) || !leader.quorum.Batch().Empty() {
			w.fail("%d batches were written, and %d bytes are left", batches, leader.quorum.Batch().Size())
		}
	})
}

func TestARemovedNodeJoinsAgainOnlyWithANewID(t *testing.T) {
	scene(t, 3, func(w *world) {
		leader, old := w.leader(), w.followers()[0]
		w.must(leader.quorum.RemoveMember(old.name))
		w.pass(100 * time.Millisecond)
		w.must(leader.quorum.AddMember(config.Node{Name: old.name, Address: old.node}))
		w.pass(time.Second)
		if s := leader.status().Quorum.Members[2]; s.Standing != report.Invited {
			w.fail("the new entry is %+v", s)
		}
		old.kill(true)
		old.disk = nil
		old.start()
		w.await(5*time.Second, w.shortOfVoters)
	})
}

func TestANodeMovesWithItsDisk(t *testing.T) {
	scene(t, 3, func(w *world) {
		for range 2 { // The first is a follower. The second is the primary, and no file has the first's address.
			old := w.leader()
			if len(w.nodes) == 3 {
				old = w.followers()[0]
			}
			old.kill(false)
			w.quorum = slices.DeleteFunc(w.quorum, func(n *quorumNode) bool { return n == old })
			w.addQuorumNode(old.name)
			w.network.init(w)
			moved, file := w.quorum[2], slices.Clone(w.cfg.Nodes)
			moved.disk = old.disk
			file[slices.IndexFunc(file, func(n config.Node) bool { return n.Name == old.name })].Address = moved.node
			moved.restartWith(file...)
			w.await(5*time.Second, func() string {
				for _, n := range w.quorum {
					members := n.status().Quorum.Members
					if !slices.ContainsFunc(members, func(s report.RosterEntry) bool { return s.Address == moved.node }) {
						return fmt.Sprint(n.name, " has the members ", members)
					}
				}
				return w.shortOfVoters()
			})
			w.pass(time.Second)
		}
	})
}

func (w *world) refuses(n *quorumNode, reason string) {
	if err := n.quorum.Refound(); err == nil || !strings.Contains(err.Error(), reason) {
		w.fail("%s answers a recovery with %v, and not %q", n.name, err, reason)
	}
}

func TestAQuorumIsRecoveredFromOneDisk(t *testing.T) {
	for name, behind := range map[string]bool{"with the whole log": false, "that missed the deliveries": true} {
		t.Run(name, func(t *testing.T) {
			scene(t, 3, func(w *world) {
				survivor := w.followers()[0]
				w.refuses(survivor, "has a primary")
				w.plan.handOver = 1
				w.tendLetters()
				for _, n := range w.quorum {
					w.network.cut(n.host, w.upstream.host, everything)
				}
				w.terminals[0].users[0].want(20)
				w.handOverMore()
				w.pass(50 * time.Millisecond)
				survivor.kill(true)
				if behind {
					w.network.mend()
					w.await(patience, w.undelivered)
					w.pass(100 * time.Millisecond)
				}
				w.restartQuorum(func(_ int, n *quorumNode) {
					if n != survivor {
						n.disk = nil
					}
				})
				w.mend()
				w.pass(time.Second)
				delivered := w.deliveries()
				w.must(survivor.quorum.Refound())
				w.await(time.Second, w.lossUnnoticed)
				w.await(5*time.Second, w.shortOfVoters)

				w.pass(100 * time.Millisecond)
				w.restartQuorum(func(int, *quorumNode) {})
				w.await(5*time.Second, w.lossUnnoticed)
				w.pass(time.Second)
				if backlog := w.leader().status().Quorum.Backlog; w.deliveries() != delivered || backlog < 20 {
					w.fail("without an operator's word there were %d deliveries, and %d requests are left", w.deliveries()-delivered, backlog)
				}
				w.upstream.forgetAll()
				w.acceptLoss()
				survivor.kill(true) // The new members must have all that it had.
				w.await(patience, w.undelivered)
				survivor.start()
				w.pass(time.Second)
				if w.lossUnnoticed() == "" || w.leader().status().Quorum.Backlog > 0 {
					w.fail("after the operator's word: %+v", w.leader().status())
				}
			})
		})
	}
}

func TestRecoveryTakesTheLongestLogAndStopsTheOthers(t *testing.T) {
	scene(t, 5, func(w *world) {
		short, long := w.followers()[0], w.followers()[1]
		short.kill(true)
		w.handOverMore()
		w.pass(100 * time.Millisecond)
		for _, n := range w.quorum {
			if n != long {
				n.kill(true)
			}
		}
		short.start()
		w.pass(time.Second)
		w.refuses(short, long.name+" has more of the log")
		w.must(long.quorum.Refound())
		func() {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.Contains(p, short.name+" cannot go on: this node's quorum has been replaced") {
					w.fail("the node with the old log came to: %s", p)
				}
			}()
			w.pass(time.Second)
		}()
		short.kill(true)
		w.await(time.Second, w.lossUnnoticed)
	})
}
