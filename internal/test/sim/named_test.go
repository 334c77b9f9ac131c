package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/wire"
)

// namedScene is a scene whose upstream has a journal.
func namedScene(t *testing.T, script func(w *world)) {
	t.Helper()
	scene(t, 3, func(w *world) {
		w.upstream.kill(false)
		w.plan.journal = true
		w.restartQuorum(func(i int, _ *quorumNode) {
			if i == 0 {
				w.operators = newOperators(w)
			}
		})
		w.upstream.start()
		w.await(patience, w.journalUnchecked)
		script(w)
	})
}

// claim starts a stream of the first terminal's that claims the account's name.
func (w *world) claim(a *account) *sender.Stream {
	t := w.terminals[0]
	s := t.machine.Resume(t.now(), "file", 64, func() {})
	w.ledger[s.ID()] = a
	t.kick()
	return s
}

func (w *world) awaitState(s *sender.Stream, want sender.State) {
	w.await(5*time.Second, func() string {
		if s.State() != want {
			return fmt.Sprintf("a stream is in state %d, not %d: %+v", s.State(), want, s.Refusal())
		}
		return ""
	})
}

// sendOn sends so many requests on a named stream, and leaves time for their outcomes.
func (w *world) sendOn(s *sender.Stream, count int) {
	a := w.ledger[s.ID()]
	for range count {
		if int(s.NextSeq()) > len(a.requests) {
			a.requests = append(a.requests, entry{body: w.body()})
		}
		s.Send(&wire.Request{Body: a.requests[s.NextSeq()-1].body})
	}
	w.terminals[0].kick()
	w.pass(100 * time.Millisecond)
}

func TestClaimsInTheBacklogFenceNoLaterOne(t *testing.T) {
	namedScene(t, func(w *world) {
		a, desk := &account{terminal: "t0", named: true}, w.terminals[0]
		for range 10 {
			w.upstream.kill(false)
			w.pass(300 * time.Millisecond)
			for range 3 {
				w.claim(a)
				w.pass(50 * time.Millisecond)
				desk.kill(true)
				desk.start()
			}
			live := w.claim(a)
			w.pass(50 * time.Millisecond)
			w.upstream.start()
			w.awaitState(live, sender.Open)
			w.sendOn(live, 1)
			w.awaitState(live, sender.Open)
		}
	})
}

func TestAClaimThatArrivesLateFencesNoLaterOne(t *testing.T) {
	namedScene(t, func(w *world) {
		slow := newTerminal(w, "standby")
		slow.terminal, slow.quota = w.terminals[0].terminal, 0
		w.network.init(w)
		slow.start()
		w.pass(100 * time.Millisecond)
		late := slow.machine.Resume(slow.now(), "file", 64, func() {})
		slow.resumer = &resumer{stream: late} // The audit finds a refused stream there.
		slow.turn()
		slow.pause() // It has sent its open, and claims only once it reads the ticket.
		w.pass(100 * time.Millisecond)
		live := w.claim(&account{terminal: "t0", named: true})
		w.awaitState(live, sender.Open)
		slow.resume()
		w.awaitState(late, sender.Refused)
		w.sendOn(live, 1)
		if late.Refusal().Code != wire.RefusedFenced || live.State() != sender.Open {
			w.fail("the late stream got %+v, and the live one %+v", late.Refusal(), live.Refusal())
		}
	})
}

func TestAFencedStreamIsToldSoAndItsBacklogIsDropped(t *testing.T) {
	namedScene(t, func(w *world) {
		a := &account{terminal: "t0", named: true}
		old := w.claim(a)
		w.awaitState(old, sender.Open)
		w.plan.handling, w.plan.oneAtATime = 400*time.Millisecond, true
		w.upstream.kill(false)
		w.upstream.start()
		desk := w.terminals[0]
		desk.resumer = &resumer{stream: old} // The audit finds a refused stream there.
		w.sendOn(old, 40)
		next := w.claim(a)
		w.awaitState(next, sender.Open)
		w.awaitState(old, sender.Refused)
		w.plan.handling = 0
		w.await(time.Second, w.backlogLeft)
		c := next.Claimed()
		if old.Refusal().Code != wire.RefusedFenced || c.Next > 40 || c.Unread != c.Next-1 || a.lastRun != c.Next-1 {
			w.fail("the old stream got %+v, the next %+v, and request %d ran last", old.Refusal(), c, a.lastRun)
		}
		old.Close(desk.now())
		desk.resumer = nil
	})
}

func TestAClaimPassesTheBacklogThatTheLastHolderHasFilled(t *testing.T) {
	namedScene(t, func(w *world) {
		w.cfg.Quorum.BacklogBytes = 16 << 10
		w.restartQuorum(func(int, *quorumNode) {})
		a, desk := &account{terminal: "t0", named: true}, w.terminals[0]
		stuck := w.claim(a)
		w.awaitState(stuck, sender.Open)
		desk.resumer = &resumer{stream: stuck} // The audit finds a refused stream there.
		for len(w.leader().quorum.AtShare()) == 0 {
			w.sendOn(stuck, 1)
		}
		w.awaitState(w.claim(a), sender.Open)
		w.await(time.Second, w.backlogLeft)
		stuck.Close(desk.now())
		desk.resumer = nil
	})
}

func TestTheNextHolderInheritsJustWhatTheLastHadNotRead(t *testing.T) {
	namedScene(t, func(w *world) {
		a, desk := &account{terminal: "t0", named: true}, w.terminals[0]
		s := w.claim(a)
		w.awaitState(s, sender.Open)
		w.sendOn(s, 10)
		for range 7 {
			s.Read()
		}
		// The close carries the only acknowledgement, and its first leader cannot pass that on.
		w.network.cut(w.leader().host, w.upstream.host, everything)
		s.Close(desk.now())
		desk.kick()
		w.pass(20 * time.Millisecond)
		w.leader().kill(false)
		w.await(5*time.Second, func() string {
			if desk.machine.Closing() {
				return "the close is not answered"
			}
			return ""
		})
		s = w.claim(a)
		w.awaitState(s, sender.Open)
		if c := s.Claimed(); c.Next != 11 || c.Unread != 3 {
			w.fail("it resumed at %+v", c)
		}
	})
}
