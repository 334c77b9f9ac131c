package quorum

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/mono"
)

// This file says when the log goes to the disk, and allows for a disk that is slow.

const (
	// A batch that nothing waits for is written after flushEvery, or at flushBytes.
	flushEvery = 10 * time.Millisecond
	flushBytes = 1 << 20
	// longestSync bounds what a past sync says about the next, since a disk that hung may be well again.
	longestSync = 2 * time.Second
	// ballotSyncs is how many syncs a ballot may take. The candidate's vote and then each
	// voter's may queue behind another sync, and one more allows for chance.
	ballotSyncs = 5
)

// Batch returns what is to be written to the journal.
func (m *Machine) Batch() *journal.Batch { return &m.log.batch }

// BatchDue reports whether the last Advance wants the batch submitted.
func (m *Machine) BatchDue() bool { return m.log.flushAt <= m.now }

// Durable tells the machine that its batches up to n are on disk.
func (m *Machine) Durable(n journal.Number) { m.log.durable(n) }

// planFlush ends a turn, and returns when the batch needs another.
func (l *log) planFlush(now mono.Time) mono.Time {
	number := l.batch.Number()
	switch {
	case l.batch.Empty():
		l.flushAt = mono.Never
	case !l.hard.memory || max(l.mustSync, l.awaited) == number || l.batch.Size() >= flushBytes:
		l.flushAt = now
	case l.planned != number:
		l.planned, l.flushAt = number, now.Add(flushEvery)
	}
	if l.flushAt <= now {
		return mono.Never // If the writer cannot take it yet, its next sync brings a turn.
	}
	return l.flushAt
}

// awaitAll returns the batch that completes the log so far, and has it written at once.
func (l *log) awaitAll() journal.Number {
	l.awaited = l.added.batch
	return l.awaited
}

// diskHangs reports whether the disk has stopped answering. A leader would go on
// beating, but soon take no more requests.
func (m *Machine) diskHangs() bool { return m.log.stalled > 5*m.Config.Failover.BackupMisses }

// syncBeats returns the whole beats that a sync takes, judging by the last and the present one.
func (m *Machine) syncBeats() int {
	last := min(m.log.lastStall, int(longestSync/m.Config.Failover.Beat))
	return max(m.log.stalled, last, 1) - 1 // The quickest sync may straddle a beat.
}

// ballotTime returns how long the disks may take over a ballot. Only the quickest majority
// counts, so that one disk which hangs holds up no election.
func (m *Machine) ballotTime() time.Duration {
	own, voters := m.syncBeats(), 0
	beats := append(make([]int, 0, config.MaxNodes), own)
	for _, s := range m.state.roster {
		if !s.voter {
			continue
		}
		voters++
		if p := m.live(s.id); p != nil {
			beats = append(beats, p.syncBeats)
		}
	}
	slices.Sort(beats)
	if !m.recovering() { // Otherwise every voter is needed.
		beats = beats[:min(len(beats), voters/2+1)]
	}
	return m.beats(ballotSyncs * max(own, slices.Max(beats)))
}
