package sim

import (
	"testing"
	"time"
)

// keepBusy has the terminal send every millisecond, until stop is called.
func (w *world) keepBusy() (stop func()) {
	stopped := false
	var send func()
	send = func() {
		if !stopped {
			w.terminals[0].users[0].want(2)
			w.after(time.Millisecond, send)
		}
	}
	send()
	return func() { stopped = true }
}

func TestALoneNodeRestartsAndGrowsToThree(t *testing.T) {
	scene(t, 1, func(w *world) {
		defer w.keepBusy()()
		first := w.quorum[0]
		for _, power := range []bool{false, true} {
			w.pass(100 * time.Millisecond)
			first.stopping = !power
			first.kill(power)
			if first.crashed {
				w.noteCrash()
			}
			first.start()
			w.await(time.Second, w.noPrimary)
		}
		swaps := w.swaps
		for _, name := range []string{"b", "c"} {
			w.join(name)
			w.await(5*time.Second, w.shortOfVoters)
		}
		if w.swaps != swaps {
			w.fail("the growth cost an election")
		}
		w.pass(300 * time.Millisecond) // The terminal asks for the members five times a second.
		first.kill(true)
	})
}

// Its file still names it alone, and the others may be all that remembers the quorum.
func TestAnEmptyNodeThatWasOnceAloneFoundsNoSecondQuorum(t *testing.T) {
	scene(t, 1, func(w *world) {
		first := w.quorum[0]
		w.join("b")
		w.join("c")
		w.await(5*time.Second, w.shortOfVoters)
		w.pass(100 * time.Millisecond)
		w.upstream.pause()
		w.terminals[0].pause()
		first.kill(true)
		first.disk, first.crashed = nil, false
		first.start()
		w.pass(time.Second)
		if s := first.status(); s.Epoch != 0 || len(s.LostState) == 0 {
			w.fail("it is in term %d, and reports %q", s.Epoch, s.LostState)
		}
		w.mend()
	})
}

// From memory, a lone node commits within the turn that proposes, so moves could follow each other for ever.
func TestALoneNodeMovesItsDeadLettersAndGoesOn(t *testing.T) {
	scene(t, 1, func(w *world) {
		w.plan.span, w.plan.handOver = 2<<10, 1
		w.restartQuorum(func(int, *quorumNode) {})
		w.terminals[0].users[0].want(30)
		w.pass(time.Second)
		w.plan.handOver = 0
		w.terminals[0].finish()
		w.await(patience, w.unfinished)
		stop := w.keepBusy()
		w.pass(time.Second)
		stop()
		if w.quorum[0].quorum.Counts().Moved == 0 {
			w.fail("no run was moved")
		}
	})
}
