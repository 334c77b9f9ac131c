package settings

import (
	"errors"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Dir is where the store's journal lies in a state directory.
const Dir = "settings"

// JournalOptions describe the store's journal.
func JournalOptions() journal.Options {
	return journal.Options{Format: "settings", Version: 1, SegmentBytes: 256 << 10}
}

// A journal entry starts with one of these bytes.
const (
	entryClock   = 1 // The entry holds a floor for the clock.
	entryVersion = 2 // The entry holds a live version.
)

// spareEntries keeps a small store from a checkpoint at every other write.
const spareEntries = 128

var errEntry = errors.New("not a valid settings entry")

// Restore takes an entry that an earlier run wrote. Call it before any input.
func (s *Store) Restore(e journal.Entry) error {
	r := wire.Read(e.Data)
	ok := false
	switch r.Byte() {
	case entryClock:
		ok = decode(r.Rest(), readClock, func(clock int64) { s.clock = max(s.clock, clock) })
	case entryVersion:
		ok = decode(r.Rest(), readVersion, func(v Version) {
			s.clock = max(s.clock, v.Stamp.Clock)
			if s.table.isNew(v) {
				s.table.put(v)
				s.table.show(v)
			}
		})
	}
	if !ok {
		return errEntry
	}
	s.journaled++
	return nil
}

func (s *Store) journalClock(b *journal.Batch) {
	b.End(appendClock(append(b.Begin(), entryClock), s.clock))
	s.journaled++
}

func (s *Store) journalVersion(b *journal.Batch, v Version) {
	b.End(v.appendTo(append(b.Begin(), entryVersion)))
	s.journaled++
}

// compact writes a checkpoint once most of the journal is obsolete.
func (s *Store) compact(b *journal.Batch) {
	if s.journaled < 3*len(s.table.slots)+spareEntries {
		return
	}
	b.Checkpoint()
	s.journaled = 0
	s.journalClock(b)
	for _, bucket := range &s.table.buckets {
		for _, slot := range bucket {
			s.journalVersion(b, slot.newest)
		}
	}
}
