package quorum

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// These are multiples of Machine.span.
const (
	// slackSpans of the log may be dead before the runs that pin it are moved.
	slackSpans = 8
	// graceSpans are kept for a follower that is catching up.
	graceSpans = 32
	// spansPerBeat are dropped at most, since deleting a long log at once would hold up its next sync.
	spansPerBeat = 2
)

// compaction bounds the log. Snapshots are taken as it grows, and one becomes its
// base once every run before it is done.
type compaction struct {
	span      int // At least this weight lies between two snapshots.
	snapshots []snapshot
	unpinned  uint64 // No entry up to here holds a run that is not done.
	movedAt   uint64 // This entry has the last moves.
}

func (m *Machine) takeSnapshot() {
	l, prior := &m.log, m.log.base
	if n := len(m.snapshots); n > 0 {
		prior = m.snapshots[n-1]
	}
	// Those that wait stay a small part of the log, however many streams there are.
	if end := l.end(m.applied); end-prior.end > max(m.span, 16*len(prior.data)) {
		m.snapshots = append(m.snapshots, snapshot{m.applied, l.term(m.applied), m.state.encode(), end})
	}
}

func (m *Machine) skipUnpinned() {
	for m.unpinned < m.applied && m.log.slot(m.unpinned+1).pins == 0 {
		m.unpinned++
	}
}

func (m *Machine) compact() {
	if m.stopping { // The records that are dropped could include the reports that it leaves (stop.go).
		return
	}
	l := &m.log
	m.skipUnpinned()
	n, limit := 0, min(m.unpinned, m.backend.keptThrough())
	for n < min(len(m.snapshots), spansPerBeat) && m.snapshots[n].index <= limit && !m.awaited(m.snapshots[n]) {
		n++
	}
	if n > 0 {
		l.compact(m.snapshots[n-1])
		clear(m.snapshots[:n])
		m.snapshots = m.snapshots[n:]
	}
}

// awaited reports whether a live follower still needs the log before s. Without
// that grace, one that starts from a snapshot could be overtaken for ever.
func (m *Machine) awaited(s snapshot) (awaited bool) {
	if !m.leading() || m.log.end(m.unpinned)-s.end > graceSpans*m.span {
		return false
	}
	m.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		awaited = awaited || p.Match < s.index && m.live(id) != nil
	})
	return awaited
}

// moveRuns proposes the oldest runs again if the log is mostly dead. Otherwise
// one stream that is stuck would keep all that the others have sent since.
func (l *leader) moveRuns() {
	m, log := l.m, &l.m.log
	m.skipUnpinned() // Otherwise the last moves would seem to have freed nothing until the next beat.
	if m.movedAt > m.applied || log.weightAfter(m.unpinned) <= 2*m.state.backlog+slackSpans*m.span {
		return
	}
	for index := m.unpinned + 1; index <= m.applied && len(l.draft) < 4*entryBytes; index++ {
		if log.slot(index).pins == 0 {
			continue
		}
		e := log.entry(index)
		if e == nil {
			break
		}
		new(op).each(e.Data, func(old *op, _ int) {
			s := m.state.holder(old.stream)
			if s == nil || old.kind > opMove {
				return
			}
			if i := s.find(old.last); i < len(s.runs) && s.runs[i].last == old.last && s.runs[i].index == index {
				old.kind, m.movedAt = opMove, log.last()+1
				l.add(old)
				m.counts.Moved++
			}
		})
	}
}
