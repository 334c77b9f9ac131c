package settings

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	idleDigest = 250 * time.Millisecond
	// repairPause spaces digests while members differ, passes, and resent pulls.
	repairPause = 15 * time.Millisecond
	pullTries   = 10
	// repairBurst bounds the answer to one pull, so that catching up cannot
	// crowd heartbeats out of a socket's buffer.
	repairBurst = 32
)

// A pass walks through another member's table, one pull at a time. Repairs that
// are lost show in the next digest, and a further pass fetches them.
type pass struct {
	pull  query
	at    cursor
	tries int       // This pull has so many tries left. It is 0 between passes.
	due   mono.Time // The next try is due then, and the next pass starts no earlier.
}

// Synced reports whether a majority, by the digests heard since the last
// SetMembers, has the same live versions as this member.
func (s *Store) Synced() bool {
	return s.majority(func(m *member) bool {
		return m.name == s.cfg.Name || s.Agrees(m.name)
	})
}

// Agrees reports whether the named member's last digest matches this member's.
func (s *Store) Agrees(name string) bool {
	m := s.member(name)
	return m != nil && m.heard && m.digest == s.table.digest
}

// SendDigest adds a digest to a datagram that is going anyway, so that a member
// that has missed something finds out sooner.
func (s *Store) SendDigest(out *Output) { send(out, recordDigest, s.table.digest) }

func (s *Store) digestSoon() { s.nextDigest = min(s.nextDigest, s.lastDigest.Add(repairPause)) }

func (s *Store) tickRepair(now mono.Time, out *Output) {
	if s.nextDigest <= now {
		send(out, recordDigest, s.table.digest)
		s.lastDigest, s.nextDigest = now, now.Add(idleDigest)
	}
	for _, m := range s.members {
		if p := &m.pass; p.tries > 0 && p.due <= now {
			p.tries--
			if p.tries > 0 {
				s.sendPull(now, m, out)
			}
		}
	}
}

func (s *Store) onDigest(now mono.Time, from *member, d digest, out *Output) {
	from.digest, from.heard = d, true
	if d == s.table.digest {
		return
	}
	s.digestSoon() // Either of the two may be the one behind.
	if from.pass.tries == 0 && from.pass.due <= now {
		s.pullFrom(now, from, cursor{}, out)
	}
}

func (s *Store) pullFrom(now mono.Time, m *member, at cursor, out *Output) {
	s.lastPull++
	m.pass = pass{pull: query{s.cfg.Run, s.lastPull}, at: at, tries: pullTries}
	s.sendPull(now, m, out)
}

func (s *Store) sendPull(now mono.Time, m *member, out *Output) {
	p := pull{query: m.pass.pull, member: m.name, from: m.pass.at}
	copy(p.sums[:], s.table.sums[pageStart(p.from):])
	send(out, recordPull, p)
	m.pass.due = now.Add(repairPause)
}

func pageStart(c cursor) int { return c.bucket - c.bucket%pageBuckets }

func (s *Store) onPull(p pull, out *Output) {
	if p.member != s.cfg.Name {
		return
	}
	at, start := p.from, pageStart(p.from)
	for sent := 0; sent < repairBurst && at.bucket < start+pageBuckets; {
		bucket := s.table.buckets[at.bucket]
		if at.index >= len(bucket) || s.table.sums[at.bucket] == p.sums[at.bucket-start] {
			at = cursor{bucket: at.bucket + 1}
			continue
		}
		if slot := bucket[at.index]; slot.isLive() {
			send(out, recordRepair, slot.live)
			sent++
		}
		at.index++
	}
	send(out, recordPulled, pulled{p.query, at})
}

func (s *Store) onPulled(now mono.Time, from *member, p pulled, out *Output) {
	switch {
	case from.pass.tries == 0 || p.query != from.pass.pull:
	case p.next.bucket == buckets:
		from.pass = pass{due: now.Add(repairPause)}
	default:
		s.pullFrom(now, from, p.next, out)
	}
}
