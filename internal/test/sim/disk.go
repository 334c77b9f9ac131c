package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

// A volume is one host's disk, the journal on it, and the writer that feeds that.
type volume struct {
	owner   *host
	disk    *simdisk.Disk
	log     *journal.Log // It is nil after a failed write.
	waiting []journal.Batch
	stall   time.Duration // It is added to each sync.
}

// open is for a process that has just started.
func (v *volume) open(opts journal.Options) (err error) {
	if v.disk == nil {
		v.disk = simdisk.New(v.owner.w.rand.Uint64())
	}
	v.disk.Inject(0, 0)
	v.waiting = nil
	v.log, err = v.disk.OpenLog(opts)
	return err
}

// tempt may arrange for the disk to fail in the middle of a later write.
func (v *volume) tempt() {
	if w := v.owner.w; w.storm && w.chance(0.3) {
		v.disk.Inject(pick(w, simdisk.PowerCut, simdisk.Kill, simdisk.IOError), w.rand.IntN(60))
	}
}

// submit takes the batch, and calls durable once it is, or ends the process.
func (v *volume) submit(b *journal.Batch, durable func(journal.Number)) {
	if b.Empty() {
		return
	}
	v.waiting = append(v.waiting, b.Cut())
	if len(v.waiting) > 1 {
		return
	}
	w := v.owner.w
	v.owner.after(v.stall+w.upTo(w.plan.syncing), func() {
		if !w.storm {
			v.disk.Inject(0, 0)
		}
		batches := v.waiting
		v.waiting = nil
		if v.log.Append(batches...) == nil {
			durable(batches[len(batches)-1].Number())
			return
		}
		w.mark("disk fault")
		v.log = nil
		w.restart(v.owner)
	})
}

// close writes the last batch, and reports whether the stop was clean.
func (v *volume) close(last *journal.Batch) bool {
	clean := v.log != nil && v.log.Append(append(v.waiting, last.Cut())...) == nil && v.log.Close() == nil
	if clean {
		v.owner.w.mark("clean stop")
	}
	return clean
}

func (v *volume) crash(power bool) {
	if power {
		v.disk.Crash()
	} else {
		v.disk.Kill()
	}
}
