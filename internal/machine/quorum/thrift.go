package quorum

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A commit needs only a majority. So the leader sends a small entry at once to its quickest
// followers alone, and to the others a moment later, many at a time. That spares them, and
// the leader, a wake-up for every request. If a quick one stalls, the moment is all that is lost.

const (
	longestHold = time.Millisecond
	// heldBytes fill enough datagrams to be worth a wake-up.
	heldBytes = 16 << 10
)

// thrift is how quickly a follower acknowledges entries, and what is held back from it.
type thrift struct {
	usual  time.Duration // It is a moving average, or zero before the first answer.
	timed  uint64        // The entry that is being timed, or zero, left at sentAt.
	sentAt mono.Time

	held      int // So many bytes are queued and not offered, up to the entry heldIndex.
	heldIndex uint64
	heldUntil mono.Time
}

// delay returns how long the follower seems to take now.
func (t *thrift) delay(now mono.Time) time.Duration {
	if t.timed == 0 {
		return t.usual
	}
	return max(t.usual, now.Sub(t.sentAt))
}

func (t *thrift) onAcknowledged(now mono.Time, index uint64) {
	const weight = 8
	if t.timed == 0 || index < t.timed {
		return
	}
	if t.usual == 0 {
		t.usual = now.Sub(t.sentAt)
	}
	t.usual += (now.Sub(t.sentAt) - t.usual) / weight
	t.timed = 0
}

// offerEntries follows the queueing of an append of the given size, which ends at index.
func (m *Machine) offerEntries(p *peer, index uint64, size int) {
	if p.held == 0 {
		p.heldUntil = m.now.Add(longestHold)
	}
	p.held += size
	p.heldIndex = index
	if p.held >= heldBytes || m.beat.transferring || !m.commitsWithout(p) {
		m.offer(p)
	}
}

// commitsWithout reports whether a majority is quicker than p.
func (m *Machine) commitsWithout(p *peer) bool {
	voters, quicker := 0, 0
	for _, s := range m.state.roster {
		if !s.voter {
			continue
		}
		voters++
		if q := m.live(s.id); q != nil && q.usual != 0 && q.delay(m.now) < p.usual {
			quicker++
		}
	}
	// The leader is one of that majority only while its own disk keeps up.
	return m.Primary() && m.log.stalled < 2 && quicker >= voters/2
}

// offer lets all that is queued for a peer go.
func (m *Machine) offer(p *peer) {
	if p.held > 0 && p.timed == 0 {
		p.timed, p.sentAt = p.heldIndex, m.now
	}
	p.held, m.offered = 0, true
	p.channel.Offer()
}

// offerHeld offers what has waited long enough, and returns when it must next be called.
func (m *Machine) offerHeld() mono.Time {
	next := mono.Never
	for p := range m.peers.All() {
		switch {
		case p.held == 0:
		case m.now >= p.heldUntil:
			m.offer(p)
		default:
			next = min(next, p.heldUntil)
		}
	}
	return next
}

// ExpectsAnswer reports whether the last Advance sent entries or acknowledged some, so that
// another node is likely to send more at once.
func (m *Machine) ExpectsAnswer() bool { return m.offered }
