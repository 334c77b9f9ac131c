package facts

import (
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// EntryType is the first byte of a journal entry that holds a fact. The Unix time
// of its writing and the fact follow. The journal's owner may add entries of other types.
const EntryType = 3

// A Log writes facts to a journal. It compacts the journal by writing the facts that
// are still kept again, a step for each sync, and then dropping all that came before.
type Log struct {
	batch  *journal.Batch
	sets   Sets
	origin time.Time
	opened mono.Time

	added, copied int // These are the bytes written since the last compaction began.
	copying       walk
	obsolete      journal.Mark   // The entries before it go when the copying ends.
	step, durable journal.Number // The next step waits until the last one is durable.
}

// NewLog returns a log that adds to batch. Origin is the wall time at which the
// machine's clock was zero.
func NewLog(batch *journal.Batch, origin time.Time, now mono.Time, sets ...Set) *Log {
	return &Log{batch: batch, sets: sets, origin: origin, opened: now}
}

// Restore merges an entry of [EntryType], and reports whether it could be read.
func (l *Log) Restore(entry []byte) bool {
	r := wire.Read(entry)
	kind, written := r.Byte(), time.Unix(int64(r.Seq()), 0)
	// A wall clock that has been put back must not make an old fact the newest.
	_, ok := l.sets.merge(min(mono.Time(written.Sub(l.origin)), l.opened), r.Rest())
	l.added += len(entry)
	return ok && kind == EntryType
}

// Add writes a fact. It is a [Recorder].
func (l *Log) Add(now mono.Time, fact []byte) { l.added += l.write(now, fact) }

func (l *Log) write(now mono.Time, fact []byte) (size int) {
	before := l.batch.Size()
	b := append(l.batch.Begin(), EntryType)
	b = wire.AppendUvarint(b, max(l.origin.Add(time.Duration(now)).Unix(), 0))
	l.batch.End(append(b, fact...))
	return l.batch.Size() - before
}

// Outgrown reports whether a compaction is worth its cost: whether the facts, and
// other bytes that the owner has written since the last, exceed least and outweigh it.
func (l *Log) Outgrown(other, least int) bool {
	return l.copying.ended() && l.added+other > max(least, 2*l.copied)
}

// Compact begins a compaction. An owner that has entries of its own must write
// its whole state next.
func (l *Log) Compact() {
	l.obsolete, l.copying = l.batch.Mark(), walk{left: l.sets}
	l.added, l.copied, l.step = 0, 0, 0
}

// Durable tells the log that the batches up to n are on disk.
func (l *Log) Durable(n journal.Number) { l.durable = n }

// Advance takes a compaction a step further, if the disk has caught up.
func (l *Log) Advance(now mono.Time) {
	if l.copying.ended() || l.durable < l.step {
		return
	}
	l.copying.step(now, func(fact []byte) { l.copied += l.write(now, fact) })
	if l.copying.ended() {
		l.batch.DropUpTo(l.obsolete)
	}
	if !l.batch.Empty() {
		l.step = l.batch.Number()
	}
}
