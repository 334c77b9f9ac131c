package quorum

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// JournalOptions describe a node's journal.
var JournalOptions = journal.Options{Format: "understudy quorum", Version: 4}

// Each of the journal's records starts with one of these bytes.
const (
	recordHard     = 1
	recordEntry    = 2 // It replaces any at or after its index.
	recordSnapshot = 3
	recordReport   = 4 // It tells of a connector's call, from a node that was stopping.
)

// hardState is what a node must remember about itself.
type hardState struct {
	id, term, vote, commit uint64
	// lossTerm is the last term in which it may have lost entries that it had
	// acknowledged; zero if none.
	lossTerm uint64
	memory   bool // This run acknowledges entries before they are synced.
	fate     fate
	clock    logClock
}

// A fate says whether a node may serve from its log.
type fate uint8

const (
	inUse      fate = iota
	restored        // The log is from a backup, and has yet to become a new quorum's.
	superseded      // Its quorum has given way to another.
)

func (h *hardState) appendTo(b []byte) []byte {
	b = append(b, recordHard)
	for _, n := range [...]uint64{h.id, h.term, h.vote, h.commit, h.lossTerm} {
		b = wire.AppendUvarint(b, n)
	}
	b = append(wire.AppendBool(b, h.memory), byte(h.fate))
	if h.clock == (logClock{}) {
		return b
	}
	return h.clock.appendTo(b)
}

func readHard(r *wire.Reader) hardState {
	h := hardState{id: r.Uvarint(), term: r.Uvarint(), vote: r.Uvarint(), commit: r.Uvarint(), lossTerm: r.Uvarint(), memory: r.Bool()}
	if r.Len() > 0 { // Version 3 added it.
		h.fate = fate(r.UpTo(int(superseded)))
	}
	if r.Len() > 0 {
		h.clock = readLogClock(r)
	}
	return h
}

func appendEntry(b []byte, e *pb.Entry) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(append(b, recordEntry), e.GetIndex()), e.GetTerm())
	return append(append(b, byte(e.GetType())), e.Data...)
}

// readEntry returns an entry whose data is borrowed from r.
func readEntry(r *wire.Reader) *pb.Entry {
	return &pb.Entry{Index: new(r.Uvarint()), Term: new(r.Uvarint()), Type: pb.EntryType(r.Byte()).Enum(), Data: r.Rest()}
}

// A snapshot is the state after one entry.
type snapshot struct {
	index, term uint64
	data        []byte
	end         int // This is the log's weight up to here, as in a slot.
}

func (s *snapshot) appendTo(b []byte) []byte {
	return append(wire.AppendUvarint(wire.AppendUvarint(append(b, recordSnapshot), s.index), s.term), s.data...)
}

func readSnapshot(r *wire.Reader) snapshot {
	return snapshot{index: r.Uvarint(), term: r.Uvarint(), data: slices.Clone(r.Rest())}
}
