package quorum

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
)

// overhead is added to the size of each entry and each run, to give its weight.
// So the limits on bytes also bound the memory that indexes them.
const overhead = 512

// A slot is what stays in memory of every entry.
type slot struct {
	term     uint64
	position journal.Position
	end      int       // This is the log's weight up to and including the entry, from any origin.
	pins     int       // So many of its runs are not done.
	entry    *pb.Entry // It is nil if the entry is only on disk.
}

// progress is how far the journal had come when a batch was handed over.
type progress struct {
	batch   journal.Number
	next    journal.Position
	written int
}

// The log is Raft's storage. What is appended can be read at once, and reaches
// the journal through the batch.
type log struct {
	batch   journal.Batch
	hard    hardState
	base    snapshot
	slots   []slot       // They start at base.index+1.
	reports []callReport // These were read from the journal, and wait for the connector to take them.

	added, synced progress
	syncing       container.FIFO[progress]
	stalled       int // For so many beats something has waited for the disk, and nothing was synced.
	lastStall     int // This is what stalled came to in the last sync.
	// These are the last batches with a term, a vote or a snapshot, and with those or an entrySync.
	voted, mustSync journal.Number
	awaited         journal.Number // This is the last batch that a message waits for, whatever it holds.
	planned         journal.Number // This is the batch that flushAt is for.
	flushAt         mono.Time

	cache
}

func (l *log) last() uint64 { return l.base.index + uint64(len(l.slots)) }

// An entryID names an entry. The log whose last entry has the greater one is more up to date.
type entryID struct{ term, index uint64 }

func (a entryID) after(b entryID) bool {
	return a.term > b.term || a.term == b.term && a.index > b.index
}

func (l *log) lastID() entryID { return entryID{l.term(l.last()), l.last()} }

func (l *log) slot(index uint64) *slot { return &l.slots[index-l.base.index-1] }

// end returns the weight of the log up to index, which is at least the base.
func (l *log) end(index uint64) int {
	if index == l.base.index {
		return l.base.end
	}
	return l.slot(index).end
}

func (l *log) weightAfter(index uint64) int { return l.end(l.last()) - l.end(index) }

func (l *log) unsynced() int { return l.added.written - l.synced.written }

// write ends a record that batch.Begin started, and returns its position.
func (l *log) write(record []byte) journal.Position {
	before := l.batch.Size()
	l.batch.End(record)
	l.added = progress{l.batch.Number(), l.added.next + 1, l.added.written + l.batch.Size() - before}
	if n := l.syncing.Len(); n > 0 && l.syncing.At(n-1).batch == l.added.batch {
		*l.syncing.At(n - 1) = l.added
	} else {
		l.syncing.Push(l.added)
	}
	return l.added.next - 1
}

func (l *log) durable(n journal.Number) {
	before := l.synced.batch
	for l.syncing.Len() > 0 && l.syncing.At(0).batch <= n {
		l.synced = l.syncing.Pop()
	}
	if l.synced.batch != before {
		l.lastStall, l.stalled = l.stalled, 0
	}
}

func (l *log) saveHard() { l.write(l.hard.appendTo(l.batch.Begin())) }

// saveVote makes everything that the node promises wait for the disk.
func (l *log) saveVote() {
	l.saveHard()
	l.voted, l.mustSync = l.added.batch, l.added.batch
}

func (l *log) append(e *pb.Entry) {
	l.place(e, l.write(appendEntry(l.batch.Begin(), e)))
	l.slot(e.GetIndex()).entry = e
	if needsSync(e) {
		l.mustSync = l.added.batch
	}
}

// needsSync reports whether an entry counts as held only once it is synced, under either ack.
func needsSync(e *pb.Entry) bool {
	return e.GetType() != pb.EntryNormal || len(e.Data) > 0 && e.Data[0] == entrySync
}

// place makes e the last entry.
func (l *log) place(e *pb.Entry, at journal.Position) {
	kept := e.GetIndex() - l.base.index - 1
	clear(l.slots[kept:])
	l.slots = l.slots[:kept]
	l.slots = append(l.slots, slot{term: e.GetTerm(), position: at, end: l.end(l.last()) + len(e.Data) + overhead})
}

// restore replaces the whole log.
func (l *log) restore(s snapshot) {
	l.base, l.slots, l.evicted = s, nil, s.index
	l.batch.Checkpoint()
	l.write(s.appendTo(l.batch.Begin()))
	l.saveVote()
}

// compact drops the entries up to a snapshot of our own.
func (l *log) compact(s snapshot) {
	gone := s.index - l.base.index
	clear(l.slots[:gone])
	l.base, l.slots, l.evicted = s, l.slots[gone:], max(l.evicted, s.index)
	first := l.write(s.appendTo(l.batch.Begin()))
	l.saveHard()
	if len(l.slots) > 0 {
		first = l.slots[0].position
	}
	l.batch.DropBefore(first)
}

// storage is the log as Raft sees it.
type storage struct {
	*log
	roster roster
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.hard.term), Vote: new(s.hard.vote), Commit: new(s.hard.commit)}, s.roster.conf(), nil
}

func (s storage) FirstIndex() (uint64, error) { return s.base.index + 1, nil }
func (s storage) LastIndex() (uint64, error)  { return s.last(), nil }

func (s storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.base.index:
		return 0, raft.ErrCompacted
	case index > s.last():
		return 0, raft.ErrUnavailable
	}
	return s.term(index), nil
}

func (l *log) term(index uint64) uint64 {
	if index == l.base.index {
		return l.base.term
	}
	return l.slot(index).term
}

// Entries stops at an entry that is only on disk, and so may return none, where
// Raft asks for at least one. Such an entry has been applied, so it can be wanted
// only for a follower that is behind; Raft then sends nothing, and asks again.
func (s storage) Entries(from, to, limit uint64) (entries []*pb.Entry, _ error) {
	if from <= s.base.index {
		return nil, raft.ErrCompacted
	}
	for index := from; index < to; index++ {
		if index > from && uint64(s.end(index)-s.end(from-1)) > limit {
			break
		}
		e := s.entryFor(&s.forFollowers, index)
		if e == nil {
			break
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Snapshot leaves the members out: the receiver reads them from the data.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	return &pb.Snapshot{Data: s.base.data, Metadata: &pb.SnapshotMetadata{Index: new(s.base.index), Term: new(s.base.term)}}, nil
}
