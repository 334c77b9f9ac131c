package receiver

import (
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// quorumMemory is how far the quorum that we serve has come. The upstream only
// keeps it and repeats it in probe replies; the quorum judges what it means.
type quorumMemory struct {
	latest  wire.Progress
	durable wire.Progress // Replies carry this one, because the leader acts on them.
	leader  wire.Address

	// One entry at a time waits for the disk.
	syncing      wire.Progress
	syncingBatch journal.Number
}

// onProgress takes the current primary's probe. A new leader must quote what it
// replaces, which shows that it has found that in its own history.
func (m *Machine) onProgress(from wire.Sender, p *wire.Probe) {
	q := &m.quorum
	switch {
	case p.Progress == q.latest, p.Progress.Term == 0, p.Echo != m.nodes.challenge:
	case p.Progress.Leader == q.latest.Leader && p.Progress.Index > q.latest.Index, p.Progress.Leader != q.latest.Leader && p.Replaces == q.latest:
		q.latest, q.leader = p.Progress, from.Address()
		m.saveProgress()
	}
}

func (m *Machine) saveProgress() {
	q := &m.quorum
	switch {
	case !m.store.lasts():
		q.durable = q.latest
	case q.syncingBatch == 0 && q.latest != q.durable:
		m.writeProgress()
		q.syncing, q.syncingBatch = q.latest, m.Batch.Number()
	}
}

func (m *Machine) writeProgress() {
	if m.quorum.latest.Term != 0 {
		before := m.Batch.Size()
		m.Batch.End(m.quorum.latest.AppendTo(append(m.Batch.Begin(), entryProgress)))
		m.logged += m.Batch.Size() - before
	}
}

// onProgressDurable tells the leader at once, since its requests may wait for that.
func (m *Machine) onProgressDurable(n journal.Number) {
	q := &m.quorum
	if q.syncingBatch == 0 || q.syncingBatch > n {
		return
	}
	q.durable, q.syncingBatch = q.syncing, 0
	m.sendProbeReply(q.leader, 0)
	m.saveProgress()
}

func (m *Machine) restoreProgress(r *wire.Reader) {
	m.quorum.latest = r.Progress()
	m.quorum.durable = m.quorum.latest
}
