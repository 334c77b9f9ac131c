package sim

import (
	"errors"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

func (u *upstreamParty) restore() {
	w := u.w
	if u.disk != nil && w.storm && w.chance(0.1) {
		w.mark("journal lost")
		u.loseJournal()
	}
	err := u.open(receiver.JournalOptions)
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged && w.Marks["bit rot"] > 0 {
		w.mark("journal thrown away")
		u.loseJournal()
		u.restore()
		return
	}
	if err == nil {
		err = u.log.Replay(u.machine.Restore)
	}
	if err != nil {
		w.fail("the journal does not open: %v", err)
	}
	u.machine.Restored()
	u.tempt()
}

func (u *upstreamParty) stopJournal(power bool) {
	w := u.w
	for _, a := range w.ledger {
		a.lastInRun = 0
	}
	if !power && w.chance(0.5) {
		u.machine.Stop()
		if u.close(&u.machine.Batch) {
			return
		}
	}
	u.crashed = true
	for _, a := range w.ledger {
		a.doubtfulEvents = a.pushed
	}
	u.crash(power)
	if power && w.storm && w.chance(0.1) {
		u.disk.Rot()
		w.mark("bit rot")
	}
}

// checkRedelivery allows a repeat only with the flag, in order, after a restart,
// and before the terminal has the outcome. It reports whether seq is a repeat.
func (w *world) checkRedelivery(a *account, seq wire.Seq, flagged bool) bool {
	e := &a.requests[seq-1]
	switch {
	case seq <= a.lastInRun:
		w.fail("request %d of %s was delivered after request %d", seq, a.terminal, a.lastInRun)
	case e.told:
		w.fail("request %d of %s was delivered after its outcome", seq, a.terminal)
	case e.ran && !flagged:
		w.fail("request %d of %s ran twice without the flag", seq, a.terminal)
	// A clean stop loses a node's rejection if it waits behind a request that is unanswered.
	case flagged && !e.ran && !w.upstream.crashed && !w.plan.rewriting && !w.mayStop(e.body):
		w.fail("request %d of %s was flagged, although no crash has left a doubt", seq, a.terminal)
	case e.ran:
		w.mark("redelivery")
	}
	a.lastInRun, e.answers = seq, nil
	return seq <= a.lastRun
}

func (w *world) planJournal() {
	if p := &w.plan; !p.connector && !w.replicated() && w.chance(0.3) {
		p.journal, p.named, p.syncing = true, w.chance(0.5), pick(w, 200*time.Microsecond, 5*time.Millisecond)
	}
}
