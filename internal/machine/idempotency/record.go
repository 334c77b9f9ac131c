package idempotency

import (
	"encoding/binary"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// state is how far an attempt has come. Its values are stored in facts.
type state uint8

const (
	skipped state = iota // Only a fact has this state. In the slab it marks an empty place.
	started
	replied
	unknown
	freed
	evicted // Only a fact has this state. It gives the age of the newest record that was lost.
)

// A record is one attempt.
type record struct {
	key         KeyID
	attempt     attemptID
	fingerprint wire.Fingerprint
	body        string // It is the reply, or why the outcome is unknown.
	owner       *owner
	next        place // It is the next record in the index's chain.
	at          second
	state       state
	scope       scopeKind
	bodyKept    bool
	running     bool // This table started it, and it has not ended.
	charged     bool // Its owner has been charged for it.
	queued      bool // It is in its owner's queue of records.
}

func (k KeyID) hash() uint64 { return binary.BigEndian.Uint64(k[:]) }

// A freed attempt is kept so that a late fact cannot start it again. It is indexed
// apart from its key, or a caller that retries for long would slow its own lookups.
func (rec *record) freedHash() uint64 { return rec.key.hash() ^ uint64(rec.attempt) }

func (rec *record) hash() uint64 {
	if rec.state == freed {
		return rec.freedHash()
	}
	return rec.key.hash()
}

// A place is where a record lies in the slab, from 1. Zero is none.
type place uint32

const pageRecords = 256

// A slab holds records in pages, so that it grows without copying and the garbage
// collector has few objects to visit.
type slab struct {
	pages []*[pageRecords]record
	last  place
	free  place // The empty places form a chain.
	// shared says which pages a snapshot may be reading. Each is copied before its next use.
	shared []bool
}

func (s *slab) at(p place) *record {
	page := int(p-1) / pageRecords
	if page < len(s.shared) && s.shared[page] {
		s.pages[page], s.shared[page] = new(*s.pages[page]), false
	}
	return &s.pages[page][(p-1)%pageRecords]
}

// snapshot returns a copy that any goroutine may read.
func (s *slab) snapshot() slab {
	s.shared = slices.Repeat([]bool{true}, len(s.pages))
	return slab{pages: slices.Clone(s.pages), last: s.last}
}

func (s *slab) add(rec record) place {
	p := s.free
	if p != 0 {
		s.free = s.at(p).next
	} else {
		if s.last%pageRecords == 0 {
			s.pages = append(s.pages, new([pageRecords]record))
		}
		s.last++
		p = s.last
	}
	*s.at(p) = rec
	return p
}

func (s *slab) remove(p place) {
	*s.at(p) = record{next: s.free}
	s.free = p
}
