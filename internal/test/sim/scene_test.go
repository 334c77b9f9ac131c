package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
)

// scene plays faults that last too long, or need too much staging, for a storm.
// The script gets a founded quorum on a sound network, under each ack, and must
// leave it able to serve.
func scene(t *testing.T, nodes int, script func(w *world)) {
	t.Helper()
	sceneWith(t, inUpstream, nodes, script)
}

func sceneWith(t *testing.T, b backend, nodes int, script func(w *world)) {
	t.Helper()
	for _, ack := range []config.Ack{config.AckDisk, config.AckMemory} {
		t.Run(string(ack), func(t *testing.T) {
			w := &world{backend: b, rand: rand.New(rand.NewPCG(1, 1)), Result: Result{Marks: map[string]int{}}}
			defer func() {
				if p := recover(); p != nil {
					t.Fatalf("at %v: %v", time.Duration(w.now), p)
				}
			}()
			w.plan = plan{quorum: nodes, terminals: 1, streams: 1, window: 64, largest: 200, inbox: 4000,
				delay: 500 * time.Microsecond, syncing: time.Millisecond}
			w.configure()
			w.cfg.Quorum = config.Quorum{Ack: ack, BacklogBytes: 1 << 30}
			w.cfg.Network.MTU, w.cfg.Upstream.StreamTimeout = 9000, time.Minute
			w.cfg.Limits = config.Limits{Streams: 1000, QueueBytes: 256 << 20}
			w.populate()
			w.mend()
			w.await(patience, w.shortOfVoters)
			w.awaitStablePrimary()
			script(w)
			w.terminals[0].finish()
			w.await(5*time.Second, w.unfinished)
			w.awaitStablePrimary()
		})
	}
}

func TestALeaderThatNoTerminalReachesHandsOver(t *testing.T) {
	scene(t, 3, func(w *world) { w.network.cut(w.terminals[0].host, w.leader().host, everything) })
}

func TestALeaderStaysWhileSomeTerminalReachesIt(t *testing.T) {
	scene(t, 3, func(w *world) {
		stray, swaps := newTerminal(w, "stray"), w.swaps
		w.network.init(w)
		w.network.cut(stray.host, w.leader().host, everything)
		stray.start()
		w.pass(3 * time.Second)
		stray.kill(false)
		w.terminals[0].kill(false)
		w.pass(3 * time.Second)
		if w.swaps != swaps {
			w.fail("the roles swapped")
		}
		w.terminals[0].start()
	})
}

func TestALeaderWhoseDiskHangsHandsOver(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.leader().stall = time.Hour
		u := w.terminals[0].users[0]
		for range 40 << 20 / wire.MaxBody { // This is more than a node runs ahead of its disk.
			u.backlog = append(u.backlog, noise[:wire.MaxBody])
		}
	})
}

func TestATerminalKeepsTheNodesThatItHasLearned(t *testing.T) {
	scene(t, 5, func(w *world) {
		w.terminals[0].restartWith(w.cfg.Nodes[0])
		w.pass(time.Second)
		w.quorum[0].kill(false)
		empty := w.quorum[1] // It knows of no members.
		empty.kill(false)
		empty.disk = nil
		empty.start()
		w.pass(5 * time.Second)
	})
}

func TestANodeLearnsOfALeaderThatItsFileLacks(t *testing.T) {
	scene(t, 3, func(w *world) {
		leader := w.leader()
		w.addQuorumNode("d")
		w.network.init(w)
		d := w.quorum[3]
		entry := config.Node{Name: d.name, Address: d.node}
		d.restartWith(append(slices.DeleteFunc(slices.Clone(w.cfg.Nodes), func(n config.Node) bool { return n.Name == leader.name }), entry)...)
		if err := leader.quorum.AddMember(entry); err != nil {
			w.fail("%v", err)
		}
		w.await(5*time.Second, w.shortOfVoters)
	})
}

func TestANodeThatWasAwayLearnsOfANewLeader(t *testing.T) {
	scene(t, 3, func(w *world) {
		leader := w.leader()
		away := w.quorum[(slices.Index(w.quorum, leader)+1)%3]
		away.kill(false)
		w.addQuorumNode("d")
		w.network.init(w)
		d := w.quorum[3]
		entry := config.Node{Name: d.name, Address: d.node}
		d.restartWith(append(slices.Clone(w.cfg.Nodes), entry)...)
		if err := leader.quorum.AddMember(entry); err != nil {
			w.fail("%v", err)
		}
		for _, n := range w.quorum[:3] { // This leaves d as the one fit to lead.
			w.network.cut(n.host, w.upstream.host, everything)
		}
		w.await(patience, func() string {
			if !d.quorum.Primary() {
				return "d does not lead"
			}
			return ""
		})
		w.network.mend()
		away.start()
		w.await(5*time.Second, func() string {
			if members := away.status().Quorum.Members; len(members) != 4 {
				return fmt.Sprint(away.name, " has the members ", members)
			}
			return ""
		})
	})
}

func TestAnInvitationIsNotForTheNodeThatWasRemoved(t *testing.T) {
	for name, dead := range map[string]bool{"it has just died": true, "it runs on elsewhere": false} {
		t.Run(name, func(t *testing.T) {
			scene(t, 3, func(w *world) {
				leader := w.leader()
				old := w.quorum[(slices.Index(w.quorum, leader)+1)%3]
				entry := config.Node{Name: old.name, Address: address(20)}
				if dead {
					old.kill(false)
					entry.Address = old.node
				}
				for _, change := range []func() error{
					func() error { return leader.quorum.RemoveMember(old.name) },
					func() error { return leader.quorum.AddMember(entry) },
				} {
					if err := change(); err != nil {
						w.fail("%v", err)
					}
					w.pass(20 * time.Millisecond)
				}
				w.pass(time.Second)
				if s := leader.status().Quorum.Members[2]; s.Name != old.name || s.ID != 0 {
					w.fail("the new entry is %+v", s)
				}
			})
		})
	}
}

// The upstream forgets a stream that is closed, so its end must outlast any crash.
func TestAHandOverThatHasEndedIsNotDeliveredAgain(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.plan.handOver, w.plan.handling, w.plan.oneAtATime = 1, 50*time.Millisecond, true
		w.terminals[0].finish()
		w.terminals[0].users[0].want(20)
		w.await(patience, w.unfinished)
		w.pass(5 * w.plan.syncing)
		for _, n := range w.quorum {
			n.stall = 100 * time.Millisecond
		}
		w.await(patience, w.upstream.leaked)
		for _, n := range w.quorum {
			n.kill(true)
			n.stall = 0
		}
		w.mend()
		w.pass(time.Second)
	})
}

func TestAnExemptRequestPassesTheBacklogThatAHaltHolds(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.plan.handOver, w.plan.rewriting = 1, true
		w.restartQuorum(func(i int, _ *quorumNode) {
			if i == 0 {
				w.operators = newOperators(w)
			}
		})
		w.upstream.kill(false)
		w.awaitStablePrimary()
		u := w.terminals[0].users[0]
		u.backlog = [][]byte{noise[:8], noise[:9]} // The first is exempt, and no node rejects either.
		u.soon()
		w.pass(time.Second)
		requests := u.account.requests

		k := w.operators.hosts[0]
		w.operators.write(k, "halt", "true")
		w.pass(time.Second)
		w.upstream.start()
		w.pass(time.Second)
		if !requests[0].ran || !requests[1].accepted || requests[1].ran {
			w.fail("under a halt, the requests came to %+v", requests)
		}
		w.operators.write(k, "halt", "")
		w.pass(time.Second)
		if !requests[1].ran {
			w.fail("the backlog stayed after the halt")
		}
	})
}

// The upstream may be away at the founding, and then it is the first to tell.
func TestAQuorumNoticesThatTheUpstreamHasServedAnother(t *testing.T) {
	scene(t, 3, func(w *world) {
		w.upstream.pause()
		w.restartQuorum(func(_ int, n *quorumNode) { n.disk = nil })
		w.await(patience, w.shortOfVoters)
		w.upstream.resume()
		w.await(time.Second, w.lossUnnoticed)
		w.handOverMore()
		w.await(time.Second, func() string {
			if w.deliveries() == 0 {
				return "new requests are held too"
			}
			return ""
		})
		w.acceptLoss()
	})
}
