package contact

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

// Terminals share no key, so a beacon is sealed for each of them in turn. That is
// paced, so that a new primary's requests and responses do not wait behind it.
const (
	broadcastStep = time.Millisecond
	// A step tells so many terminals that are busy, or else so many that are idle. An
	// idle one's next request reaches the new primary anyway.
	busyBatch, idleBatch = 16, 6
	// broadcastSteps bounds the steps of a round, however many terminals there are.
	broadcastSteps = 200
	// A terminal that was heard this lately is busy, and likely to be waiting.
	busyFor = 100 * time.Millisecond
)

// A broadcast is the records that are on their way to every terminal.
type broadcast struct {
	records    []byte
	busy, idle container.FIFO[*sighting] // They have yet to be told.
	stepAt     mono.Time
	lastAt     mono.Time // The records last came then.
}

// told is where a terminal stands in the broadcasts.
type told struct {
	toldAt mono.Time // It is zero until the first.
	queued bool
}

// startBroadcast sends newer records to those that still wait, and queues the others
// again. A quick repeat is only for a busy terminal that has not answered the last.
//
// It reports whether they should go to the group too, under the data key. From that
// copy a process with the wrong key or release learns what is wrong. It wakes every
// terminal, so a new primary's first, quick beacons have none.
func (m *Machine) startBroadcast(now mono.Time, records []byte) (public bool) {
	since := now.Sub(m.lastAt)
	m.lastAt, public = now, since > busyFor && since < 2*time.Second
	m.records, m.stepAt = append(m.records[:0], records...), now
	for s := range m.contacts.All() {
		c := &s.Value
		busy, repeat := now.Sub(s.Heard) < busyFor, c.toldAt != 0 && now.Sub(c.toldAt) < busyFor
		switch {
		case c.queued, repeat && (!busy || s.Heard > c.toldAt):
			continue
		case busy:
			m.busy.Push(s)
		default:
			m.idle.Push(s)
		}
		c.queued = true
	}
	return public
}

// sendBroadcast returns when it must next be called.
func (m *Machine) sendBroadcast(now mono.Time) mono.Time {
	queue, batch := &m.busy, busyBatch
	if queue.Len() == 0 {
		queue, batch = &m.idle, idleBatch
	}
	if queue.Len() > 0 && now >= m.stepAt {
		m.stepAt = now.Add(broadcastStep)
		for range min(queue.Len(), max(batch, m.contacts.Len()/broadcastSteps)) {
			m.tell(now, queue.Pop())
		}
	}
	if m.busy.Len()+m.idle.Len() == 0 {
		return mono.Never
	}
	return m.stepAt
}

func (m *Machine) tell(now mono.Time, s *sighting) {
	c := &s.Value
	c.queued, c.toldAt = false, now
	// A quorum's terminals ask five times a second, so one that is silent is gone.
	if m.hasGroups() || now.Sub(s.Heard) < time.Second {
		m.env.Out.AddPacket(toTerminal(c.address), c.delivery(now, s.Heard), m.records)
	}
}
