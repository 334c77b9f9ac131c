package contact

import (
	"bytes"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

// Terminals share no key, so a beacon is sealed for each of them in turn. That is
// paced, so that a new primary's requests and responses do not wait behind it.
const (
	broadcastStep  = time.Millisecond
	broadcastBatch = 32
	// broadcastSteps bounds the steps of a round, however many terminals there are.
	broadcastSteps = 100
	// A terminal that was heard this lately is likely to be waiting, and goes first.
	busyFor = 100 * time.Millisecond
)

// A broadcast is the records that are on their way to every terminal.
type broadcast struct {
	records []byte
	waiting container.FIFO[*sighting]
	stepAt  mono.Time
	lastAt  mono.Time // The records last came then.
}

// startBroadcast lets a round for the same records run on, and replaces any other.
//
// It reports whether they should go to the group too, under the data key. From that
// copy a process with the wrong key or release learns what is wrong. It wakes every
// terminal, so a new primary's first, quick beacons have none.
func (m *Machine) startBroadcast(now mono.Time, records []byte) (public bool) {
	since := now.Sub(m.lastAt)
	m.lastAt, public = now, since > busyFor && since < 2*time.Second
	if m.waiting.Len() > 0 && bytes.Equal(records, m.records) {
		return public
	}
	m.records, m.stepAt = append(m.records[:0], records...), now
	for m.waiting.Len() > 0 {
		m.waiting.Pop()
	}
	for _, busy := range [...]bool{true, false} {
		for s := range m.contacts.All() {
			if busy == (now.Sub(s.Heard) < busyFor) {
				m.waiting.Push(s)
			}
		}
	}
	return public
}

// sendBroadcast returns when it must next be called.
func (m *Machine) sendBroadcast(now mono.Time) mono.Time {
	if m.waiting.Len() > 0 && now >= m.stepAt {
		m.stepAt = now.Add(broadcastStep)
		for range min(m.waiting.Len(), max(broadcastBatch, m.contacts.Len()/broadcastSteps)) {
			s := m.waiting.Pop()
			// A quorum's terminals ask five times a second, so one that is silent is gone.
			if m.hasGroups() || now.Sub(s.Heard) < time.Second {
				m.env.Out.AddPacket(toTerminal(s.Value.address), s.Value.delivery(now, s.Heard), m.records)
			}
		}
	}
	if m.waiting.Len() == 0 {
		return mono.Never
	}
	return m.stepAt
}
