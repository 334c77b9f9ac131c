package quorum

import (
	"errors"
	"fmt"
	"math"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// This file reads a node's log for a backup. The node that starts on the copy makes a new
// quorum of it (refound.go).

var (
	// ErrNoImage means that the log and the replica's snapshot do not meet.
	ErrNoImage    = errors.New("the node lacks a snapshot that fits its log, as it does while it copies one: try again, or back up another node")
	errNoMember   = errors.New("the node has no log of a quorum yet: back up another node")
	errCatchingUp = errors.New("the node is still copying the log, and lacks part of the backlog: try again, or back up another node")
)

// A Summary describes a copy of a log.
type Summary struct {
	Quorum               uint64 // This is its incarnation.
	Index                uint64 // The copy ends with this entry.
	Backlog, DeadLetters int
	// Complete is set if the copy has all that the primary had committed. It is not stored.
	Complete bool
	backend  backendKind
}

// AppendTo encodes s.
func (s Summary) AppendTo(b []byte) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(append(b, byte(s.backend)), s.Quorum), s.Index)
	return wire.AppendUvarint(wire.AppendUvarint(b, s.Backlog), s.DeadLetters)
}

// ReadSummary reads what AppendTo wrote.
func ReadSummary(r *wire.Reader) Summary {
	return Summary{backend: backendKind(r.UpTo(int(inConnector))), Quorum: r.Uvarint(), Index: r.Uvarint(),
		Backlog: r.UpTo(math.MaxInt), DeadLetters: r.UpTo(math.MaxInt)}
}

// Fits returns an error unless a node with this upstream could run the log.
func (s Summary) Fits(upstream config.Upstream) error {
	own := inUpstream
	switch {
	case upstream.Service:
		own = inService
	case upstream.URL != nil:
		own = inConnector
	}
	if own != s.backend {
		return fmt.Errorf("its quorum was founded for %s, and the configuration has %s", s.backend, own)
	}
	return nil
}

// A Commit is how far the primary of a term has committed. The zero value says nothing.
type Commit struct {
	Quorum      uint64 // This is its incarnation, or zero from a release that does not report it.
	Term, Index uint64
}

// isIn reports whether a log of the given quorum has every entry up to the commit. Its
// length does not tell, since a later primary may have replaced its last entries.
func (c Commit) isIn(l *log, incarnation uint64) bool {
	switch {
	case c.Term == 0, c.Quorum != 0 && c.Quorum != incarnation, c.Index > l.last():
		return false
	case c.Index < l.base.index:
		return true // A snapshot has only what was committed.
	}
	return l.term(c.Index) == c.Term // A primary serves only once it has applied an entry of its own term.
}

// CopyLog passes write the records of a journal from which a node founds a new quorum.
// The replica's snapshot that goes with it, if any, was taken after the entry image.
func CopyLog(from *journal.Log, image uint64, known Commit, write func(record []byte) error) (_ Summary, err error) {
	var l log
	if err := l.load(from); err != nil {
		return Summary{}, err
	}
	st := state{pin: func(uint64, int) {}}
	switch {
	case l.base.index == 0:
		return Summary{}, errNoMember
	case !st.decode(l.base.data):
		return Summary{}, errUnreadable
	case st.backend != inUpstream && (max(image, foundedAt) < l.base.index || image > l.last()):
		return Summary{}, ErrNoImage
	}
	// The commit index on disk lags. Without a primary's word, any entry may have been committed.
	through := l.last()
	complete := known.isIn(&l, st.incarnation)
	if complete && known.Term == l.lastID().term {
		through = max(known.Index, l.hard.commit, image)
	}

	if err := write(l.base.appendTo(nil)); err != nil {
		return Summary{}, err
	}
	reader := from.NewReader()
	defer func() { err = errors.Join(err, reader.Close()) }()
	for index := l.base.index + 1; index <= through; index++ {
		record, err := reader.Read(l.slot(index).position)
		if err != nil {
			return Summary{}, err
		}
		r := wire.Read(record.Data[1:])
		if e := readEntry(&r); e.GetType() == pb.EntryNormal && !new(op).each(e.Data, func(o *op, end int) { st.apply(o, index, end) }) {
			return Summary{}, errUnreadable
		}
		if err := write(record.Data); err != nil {
			return Summary{}, err
		}
	}
	if !st.whole() {
		return Summary{}, errCatchingUp
	}
	hard := hardState{term: l.hard.term, commit: through, fate: restored}
	summary := Summary{Quorum: st.incarnation, Index: through, Backlog: st.waiting(), DeadLetters: st.letters.Len(), Complete: complete, backend: st.backend}
	return summary, write(hard.appendTo(nil))
}

// waiting counts the accepted requests that are not done with.
func (st *state) waiting() (n int) {
	for s := range st.streams.All() {
		n += int(s.last - min(s.done.Outcomes, s.last))
	}
	return n
}
