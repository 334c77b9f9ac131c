package settings

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// MaxWrites is how many unfinished writes a member takes.
const MaxWrites = 64

const (
	firstResend = 4 * time.Millisecond
	lastResend  = 32 * time.Millisecond
)

// A write that fails with one of these has no effect, unless it is ErrNotConfirmed.
var (
	ErrFull         = errors.New("no room for another key")
	ErrBusy         = errors.New("too many writes are under way; try again")
	ErrNotConfirmed = errors.New("not confirmed: may still take effect")
)

// A WriteID numbers the writes that one run of a member took, from 1.
type WriteID uint64

// A Result is how a write ended.
type Result struct {
	ID    WriteID
	Stamp Stamp // It is zero if the write got no further than asking for clocks.
	Err   error // It wraps [ErrNotConfirmed], or is nil if the write was confirmed.
}

type write struct {
	Version // It has no stamp while the write is asking for clocks.
	id      WriteID
	wall    int64
	holders votes // It, or a later version, is live at these members.
	backoff time.Duration
	resend  mono.Time
	expires mono.Time
}

func (w *write) asking() bool { return w.Stamp == Stamp{} }

// Set starts a write. Unless it is refused, a [Result] follows.
func (s *Store) Set(now mono.Time, wall time.Time, key, value string, out *Output) (WriteID, error) {
	if err := Check(key, value); err != nil {
		return 0, err
	}
	if k, name := splitKey(key); k == kindDrain && s.member(name) == nil {
		return 0, fmt.Errorf("%s names no member: the nearest is %q", key, nearest(name, s.cfg.Members))
	}
	return s.begin(now, wall, Version{Key: key, Value: value}, out)
}

// Delete is Set for a tombstone. It writes one even for a key unknown here,
// which may be live elsewhere.
func (s *Store) Delete(now mono.Time, wall time.Time, key string, out *Output) (WriteID, error) {
	if err := CheckKey(key); err != nil {
		return 0, err
	}
	return s.begin(now, wall, Version{Key: key, Deleted: true}, out)
}

func (s *Store) begin(now mono.Time, wall time.Time, v Version, out *Output) (WriteID, error) {
	s.expire(now, out)
	switch {
	case s.member(s.cfg.Name) == nil:
		return 0, fmt.Errorf("%s is not a member; write through one of %q", s.cfg.Name, s.cfg.Members)
	case len(s.writes) >= MaxWrites:
		return 0, ErrBusy
	case !s.hasRoom(v.Key):
		return 0, fmt.Errorf("%w: the limit is %d %s keys, deleted ones included", ErrFull, MaxKeys, kindWords[kindOf(v.Key)])
	}
	s.lastWrite++
	v.Via = s.cfg.Name
	w := &write{
		Version: v, id: s.lastWrite, wall: int64(min(wall.Sub(time.Unix(0, 0)), maxWall)),
		backoff: firstResend, expires: now.Add(s.cfg.Lifetime),
	}
	s.writes = append(s.writes, w)
	s.transmit(now, w, out)
	s.stampAnswered(now, out)
	return w.id, nil
}

func (s *Store) hasRoom(key string) bool {
	if s.table.slots[key] != nil {
		return true
	}
	k, coming := kindOf(key), map[string]bool{key: true}
	for _, w := range s.writes {
		if kindOf(w.Key) == k && s.table.slots[w.Key] == nil {
			coming[w.Key] = true
		}
	}
	return s.table.counts[k]+len(coming) <= MaxKeys
}

// transmit sends what a write is waiting to have answered.
func (s *Store) transmit(now mono.Time, w *write, out *Output) {
	// A proposal that arrived after the write had ended could outrank a later
	// write, so none is sent in the last quarter of the lifetime.
	left := w.expires.Sub(now)
	if left < s.cfg.Lifetime/4 {
		w.resend = mono.Never
		return
	}
	w.resend, w.backoff = now.Add(w.backoff), min(2*w.backoff, lastResend)
	if w.asking() {
		send(out, recordQuery, query{s.cfg.Run, uint64(w.id)})
		return
	}
	p := proposal{w.Version, left}
	send(out, recordPropose, p)
	s.onProposal(now, p, out)
}

func (s *Store) resendWrites(now mono.Time, out *Output) {
	s.stampAnswered(now, out) // The members may have changed.
	for _, w := range s.writes {
		if w.resend <= now {
			s.transmit(now, w, out)
		}
	}
}

func (s *Store) onAnswer(now mono.Time, from *member, a answer, out *Output) {
	if a.run != s.cfg.Run || WriteID(a.n) > s.lastWrite {
		return
	}
	s.clock, from.answered = max(s.clock, a.clock), max(from.answered, WriteID(a.n))
	s.stampAnswered(now, out)
}

// stampAnswered stamps the writes that a majority has answered. An answer to
// one write serves for all before it, so they are stamped in order.
func (s *Store) stampAnswered(now mono.Time, out *Output) {
	for _, w := range s.writes {
		if w.asking() && s.majority(func(m *member) bool { return m.name == s.cfg.Name || m.answered >= w.id }) {
			s.clock = max(s.clock+1, w.wall)
			w.Stamp, w.backoff = Stamp{s.clock, s.cfg.Run}, firstResend
			s.transmit(now, w, out)
		}
	}
}

// countLive notes that v is live at a member, and confirms what that settles.
func (s *Store) countLive(at string, v Version, out *Output) {
	s.writes = slices.DeleteFunc(s.writes, func(w *write) bool {
		if w.Key != v.Key || w.asking() || w.Stamp.After(v.Stamp) {
			return false
		}
		w.holders.add(at)
		if !slices.Contains(w.holders, s.cfg.Name) || !s.majority(w.holders.has) {
			return false
		}
		out.Results = append(out.Results, Result{ID: w.id, Stamp: w.Stamp})
		return true
	})
}

// expire ends the writes and staged versions whose lifetime is over.
func (s *Store) expire(now mono.Time, out *Output) {
	s.staged = slices.DeleteFunc(s.staged, func(c *candidate) bool { return c.expires <= now })
	s.writes = slices.DeleteFunc(s.writes, func(w *write) bool {
		if w.expires <= now {
			out.Results = append(out.Results, Result{w.id, w.Stamp, s.notConfirmed(w)})
		}
		return w.expires <= now
	})
}

func (s *Store) notConfirmed(w *write) error {
	var missing []string
	for _, m := range s.members {
		if (w.asking() && m.name != s.cfg.Name && m.answered < w.id) || (!w.asking() && !w.holders.has(m)) {
			missing = append(missing, m.name)
		}
	}
	lack := "not known to be stored by"
	if w.asking() {
		lack = "no answer from"
	}
	return fmt.Errorf("%w (%s %q within %v)", ErrNotConfirmed, lack, missing, s.cfg.Lifetime)
}
