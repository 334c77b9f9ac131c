package sim

import (
	"fmt"
	"maps"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/service"
)

// serviceTruth is the one history that every copy of a service must follow.
type serviceTruth struct {
	history  []uint64 // It has the hash at each call.
	undoable int      // A majority that crashed may have lost the calls up to here.
	planted  bool     // Some nodes have been given a quirk.
}

// noteServiceCall reports whether the call that m has begun is news.
func (w *world) noteServiceCall(m *model, call string) (first bool) {
	before := m.Calls - 1
	switch {
	case before > len(w.history):
		w.fail("%s has the state of %d calls, of which only %d count", m.node.name, before, len(w.history))
	case before == len(w.history):
	case w.history[before] == m.Hash:
		return false
	case before >= w.undoable:
		w.fail("call %d on %s, for %s, is not what it was on another node or before a restart", m.Calls, m.node.name, call)
	default:
		w.mark("a service's calls were undone")
	}
	w.logf("%s: call %d is for %s", m.node.name, m.Calls, call)
	w.history, w.undoable = append(w.history[:before], m.Hash), min(w.undoable, before)
	return true
}

// mayUndo excuses the loss of the last entries, whose outcomes and events terminals may have seen.
func (w *world) mayUndo() {
	w.undoable = len(w.history)
	for _, a := range w.ledger {
		a.mayBeUndone, a.mayBeLost = true, true
	}
	for _, y := range w.tries {
		y.mayBeUndone = true
	}
}

func (w *world) accountOf(s service.Stream) *account {
	for _, t := range w.terminals {
		if s.Name == t.name {
			return t.resumer.account
		}
	}
	return w.ledger[s.ID]
}

// checkApplied holds a service's request to once, in order, with no gap, and whole. The
// service's own state says which was the stream's last, since only that is undone with the log.
func (w *world) checkApplied(a *account, r *service.Request, last wire.Seq) {
	seq := wire.Seq(r.Seq)
	w.checkSent(a, r.Stream.Terminal, seq)
	if a.mayBeUndone && !a.retry {
		a.lastRun, a.requests[seq-1].rejected = last, false
	}
	if seq <= last || seq <= a.lastRun && !a.mayBeUndone {
		w.fail("request %d of %s was applied after request %d", seq, a.terminal, max(last, a.lastRun))
	}
	w.checkRun(a, seq, r.Body)
}

// checkServiceCharge allows a second charge under one key only once the key may be forgotten.
func (w *world) checkServiceCharge(y *try, now time.Time) {
	s := y.sale
	if y.deadline != 0 && now.UnixNano() > y.deadline {
		w.fail("a request under the key %s ran after its deadline, by the log's time", s.key)
	}
	if y.rejected && !y.mayBeUndone {
		w.fail("a request under the key %s ran after it was rejected", s.key)
	}
	if n := len(s.charges); n > 0 {
		switch earlier := s.charges[n-1]; {
		case earlier.mayBeUndone:
		case now.Sub(earlier.chargedAt) >= idempotency.Retention:
			w.mark("key expired")
		case w.cfg.Limits.IdempotencyBytes == fewKeys:
			w.mark("key evicted")
		default:
			w.fail("a service charged the key %s again", s.key)
		}
	}
	s.charges, y.chargedAt = append(s.charges, y), now
}

// serviceUnsettled is for when all is quiet.
func (n *quorumNode) serviceUnsettled() string {
	switch m := n.service; {
	case m == nil:
	case len(m.Timers) > 0:
		return fmt.Sprintf("%s has timers that do not fire", n.name)
	case m.Calls < len(n.w.history) && m.Calls >= n.w.undoable:
		return fmt.Sprintf("%s has made %d of %d calls", n.name, m.Calls, len(n.w.history))
	case n.quorum.Primary() && !maps.Equal(n.quorum.Replica().Settings(), n.member.Settings.Snapshot().Apps()):
		return fmt.Sprintf("the service on %s has the settings %v", n.name, n.quorum.Replica().Settings())
	}
	return ""
}

// unclosed is for when every stream has ended.
func (m *model) unclosed() string {
	for _, p := range m.Peers {
		if p.Stream.Name == "" {
			return fmt.Sprintf("the service on %s was not told of a close by %s", m.node.name, p.Stream.Terminal)
		}
	}
	return ""
}
