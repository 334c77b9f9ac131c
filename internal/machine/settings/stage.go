package settings

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
)

// Past these bounds a member ignores a version. Resends and repair make up for
// that later.
const (
	maxStaged  = 1024
	maxAdopted = 8192                // It is reached only while the disk stalls.
	keyCeiling = MaxKeys + MaxKeys/4 // It bounds staging. A live version is always taken.
)

// A candidate is a staged version. A key may have several: if a newer one
// displaced the last, a stream of writes could keep all of them from going live.
type candidate struct {
	Version
	batch   journal.Number // This batch holds its stamp.
	echoes  votes
	expires mono.Time
}

// An adoption is a version that is live once its batch is durable.
type adoption struct {
	Version
	batch    journal.Number
	announce bool
}

func (s *Store) candidate(stamp Stamp) *candidate {
	if i := slices.IndexFunc(s.staged, func(c *candidate) bool { return c.Stamp == stamp }); i >= 0 {
		return s.staged[i]
	}
	return nil
}

// onProposal stages a version, or repeats what the writer may have missed.
func (s *Store) onProposal(now mono.Time, p proposal, out *Output) {
	s.clock = max(s.clock, p.Stamp.Clock)
	slot := s.table.slots[p.Key]
	if !s.table.isNew(p.Version) {
		if !p.Stamp.After(slot.live.Stamp) {
			send(out, recordLive, slot.live)
		}
		return
	}
	if c := s.candidate(p.Stamp); c != nil {
		if c.batch <= s.durable {
			send(out, recordEcho, c.Stamp)
		}
		return
	}
	if len(s.staged) >= maxStaged || len(s.adopted) >= maxAdopted ||
		(slot == nil && s.table.counts[kindOf(p.Key)] >= keyCeiling) {
		return
	}
	s.staged = append(s.staged, &candidate{
		Version: p.Version, batch: out.Batch.Number(), expires: now.Add(min(p.lifetime, s.cfg.Lifetime)),
	})
	s.journalClock(&out.Batch)
	s.compact(&out.Batch)
}

func (s *Store) onEcho(from string, stamp Stamp, out *Output) {
	c := s.candidate(stamp)
	if c == nil {
		return
	}
	c.echoes.add(from)
	if s.majority(c.echoes.has) {
		s.adopt(c.Version, true, out)
	}
}

// adopt persists a version that a majority has echoed.
func (s *Store) adopt(v Version, announce bool, out *Output) {
	s.clock = max(s.clock, v.Stamp.Clock)
	if !s.table.isNew(v) || len(s.adopted) >= maxAdopted {
		return
	}
	s.table.put(v)
	s.staged = slices.DeleteFunc(s.staged, func(c *candidate) bool { return c.Key == v.Key && !c.Stamp.After(v.Stamp) })
	s.adopted = append(s.adopted, adoption{v, out.Batch.Number(), announce})
	s.journalVersion(&out.Batch, v)
	s.compact(&out.Batch)
}

// Durable tells the Store that its batches up to n are on disk.
func (s *Store) Durable(now mono.Time, n journal.Number, out *Output) {
	if n <= s.durable {
		return
	}
	s.expire(now, out)
	var echoes []Stamp
	for _, c := range s.staged {
		if s.durable < c.batch && c.batch <= n {
			echoes = append(echoes, c.Stamp)
		}
	}
	s.durable = n
	for _, stamp := range echoes {
		send(out, recordEcho, stamp)
		s.onEcho(s.cfg.Name, stamp, out)
	}
	for len(s.adopted) > 0 && s.adopted[0].batch <= n {
		a := s.adopted[0]
		s.table.show(a.Version)
		out.Changes = append(out.Changes, a.Version)
		if a.announce {
			send(out, recordLive, a.Version)
		}
		s.countLive(s.cfg.Name, a.Version, out)
		s.digestSoon() // A member may have missed all of this write.
		s.adopted = s.adopted[1:]
	}
}
