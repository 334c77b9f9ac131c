// Package disk drives a machine's journal, so that the machine's loop never waits
// for the disk. The owner of the machine has these duties, in order:
//
//  1. Call [Open] before the loop runs.
//  2. In each turn, tell the machine what is [Journal.Durable], advance it, and
//     then call [Journal.Submit].
//  3. Look at [Journal.Err]. After a failure nothing more becomes durable.
//  4. Call [Journal.Close] or [Journal.Abandon] once the loop has stopped.
package disk

import (
	"errors"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/journal"
)

// Options tie a journal to its machine.
type Options struct {
	Format journal.Options
	// Restore rebuilds the machine from what the journal holds.
	Restore func(*journal.Log) error
	// Batch is where the machine gathers what is to be written.
	Batch *journal.Batch
	// Wake asks the loop for a turn, after each sync and after a failure. It must not block.
	Wake func()
}

// Replay returns a Restore that passes each entry to restore, oldest first.
func Replay(restore func(journal.Entry) error) func(*journal.Log) error {
	return func(log *journal.Log) error { return log.Replay(restore) }
}

// A Journal writes one machine's batches on a goroutine of its own. Submit, Close
// and Abandon need the lock that guards the machine; the other methods do not.
type Journal struct {
	opts    Options
	log     *journal.Log
	writer  *journal.Writer // It is nil if the journal has failed from the start.
	durable atomic.Uint64
	failure atomic.Pointer[error]
	failed  chan struct{}
}

// Open checks the journal in dir, or creates one, and restores the machine from
// it. The Journal owns dir from then on; if Open fails, dir is closed.
func Open(dir journal.Dir, opts Options) (*Journal, error) {
	j, err := restore(journal.Open, dir, opts)
	if err != nil {
		return nil, err
	}
	j.writer = journal.NewWriter(j.log, j.onSync)
	return j, nil
}

func restore(open func(journal.Dir, journal.Options) (*journal.Log, error), dir journal.Dir, opts Options) (*Journal, error) {
	log, err := open(patientDir{dir}, opts.Format)
	if err != nil {
		return nil, err
	}
	if err := opts.Restore(log); err != nil {
		return nil, errors.Join(err, log.Abandon())
	}
	return &Journal{opts: opts, log: log, failed: make(chan struct{})}, nil
}

// Damaged reports whether Open failed because the journal's files are damaged.
func Damaged(err error) bool {
	_, damaged := errors.AsType[*journal.DamageError](err)
	return damaged
}

func (j *Journal) onSync(durable journal.Number, err error) {
	j.durable.Store(uint64(durable))
	if err != nil {
		j.Fail(err)
		return
	}
	j.opts.Wake()
}

// LastStop returns how the previous run ended.
func (j *Journal) LastStop() journal.Stop { return j.log.LastStop() }

// NewReader returns a reader of what is durable. Close it before the journal.
func (j *Journal) NewReader() *journal.Reader { return j.log.NewReader() }

// Durable returns the number up to which batches are on disk.
func (j *Journal) Durable() journal.Number { return journal.Number(j.durable.Load()) }

// Submit takes the machine's batch. If the writer's queue is full, the batch stays
// and grows, and the next sync brings another turn. After a failure it is dropped.
func (j *Journal) Submit() {
	if j.failure.Load() != nil {
		j.opts.Batch.Cut()
		return
	}
	j.writer.Submit(j.opts.Batch)
}

// Fail ends the journal for a reason that its owner found, such as a failed read.
// Only the first failure counts.
func (j *Journal) Fail(err error) {
	if j.failure.CompareAndSwap(nil, &err) {
		close(j.failed)
		j.opts.Wake()
	}
}

// Err returns why the journal has failed, or nil.
func (j *Journal) Err() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Failed returns a channel that is closed once the journal has failed. For a nil
// journal that never happens.
func (j *Journal) Failed() <-chan struct{} {
	if j == nil {
		return nil
	}
	return j.failed
}

// Close writes the machine's last batch and records a clean stop. A journal that
// has failed is abandoned instead, and Close returns the failure.
func (j *Journal) Close() error {
	if err := j.Err(); err != nil {
		j.Abandon()
		return err
	}
	return j.writer.Close(j.opts.Batch)
}

// Abandon finishes what was submitted and releases the directory, so that the next
// run finds what it would after a crash.
func (j *Journal) Abandon() {
	// The next run does not count on anything here having worked.
	if j.writer == nil {
		_ = j.log.Abandon()
		return
	}
	_ = j.writer.Abandon()
}
