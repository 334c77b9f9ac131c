package sim

import (
	"errors"
	"time"

	"github.com/understudy-ha/understudy/internal/core/upstream"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/journal/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

// An upstreamDisk is the upstream's journal, and the writer that feeds it.
type upstreamDisk struct {
	disk    *simdisk.Disk
	log     *journal.Log
	waiting []journal.Batch
	crashed bool // Ever.
}

func (u *upstreamParty) restore() {
	w := u.w
	if u.disk == nil {
		u.disk = simdisk.New(w.rand.Uint64())
	}
	u.disk.Inject(0, 0)
	var err error
	u.log, err = u.disk.OpenLog(upstream.JournalOptions)
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged && w.Marks["bit rot"] > 0 {
		w.mark("journal thrown away")
		u.disk = nil
		u.forgetAll()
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
	if u.waiting = nil; w.storm && w.chance(0.3) {
		u.disk.Inject(pick(w, simdisk.PowerCut, simdisk.Kill, simdisk.IOError), w.rand.IntN(60))
	}
}

func (u *upstreamParty) submit() {
	if u.machine.Batch.Empty() {
		return
	}
	if u.waiting = append(u.waiting, u.machine.Batch.Cut()); len(u.waiting) == 1 {
		u.after(u.w.upTo(u.w.plan.syncing), u.sync)
	}
}

func (u *upstreamParty) sync() {
	if !u.w.storm {
		u.disk.Inject(0, 0)
	}
	if err := u.log.Append(u.waiting...); err != nil {
		u.w.mark("disk fault")
		u.waiting, u.log = nil, nil
		u.w.restart(u.host)
		return
	}
	u.machine.Durable(u.waiting[len(u.waiting)-1].Number())
	u.waiting = nil
}

func (u *upstreamParty) stopJournal(power bool) {
	w := u.w
	for _, a := range w.ledger {
		a.lastInRun = 0
	}
	if !power && u.log != nil && w.chance(0.5) {
		u.machine.Stop()
		if u.log.Append(append(u.waiting, u.machine.Batch.Cut())...) == nil && u.log.Close() == nil {
			w.mark("clean stop")
			return
		}
	}
	u.crashed = true
	for _, a := range w.ledger {
		a.doubtfulEvents = a.pushed
	}
	if !power {
		u.disk.Kill()
		return
	}
	// A name's numbers would start again with a new journal, so rot spares those runs.
	if u.disk.Crash(); w.storm && !w.plan.named && w.chance(0.1) {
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
	case flagged && !e.ran && !w.upstream.crashed && !w.plan.rewriting:
		w.fail("request %d of %s was flagged, although no crash has left a doubt", seq, a.terminal)
	case e.ran:
		w.mark("redelivery")
	}
	a.lastInRun, e.answered = seq, false
	return seq <= a.lastRun
}

func (w *world) planJournal() {
	if p := &w.plan; !p.connector && w.chance(0.3) {
		p.journal, p.named, p.syncing = true, w.chance(0.5), pick(w, 200*time.Microsecond, 5*time.Millisecond)
	}
}
