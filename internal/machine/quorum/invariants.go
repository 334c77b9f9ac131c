package quorum

import (
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/queues"
)

// Audit checks the invariants of a node's links to its peers and to the upstream.
// It is for tests, and is no method so that the linker always leaves it out of programs.
func Audit(a *queues.Audit, m *Machine) {
	for p := range m.peers.All() {
		a.Channel(p.channel)
	}
	a.Pool(m.pool)
	a.Hop(m.hop)
	if m.leader != nil {
		sender.AuditUplink(a, m.leader.uplink)
		auditShares(a, m.leader)
	}
	if r, ok := m.backend.(*replay); ok && r.replica != nil {
		auditReplay(a, r)
	}
}

func auditReplay(a *queues.Audit, r *replay) {
	st := &r.m.state
	streams := receiver.AuditReplica(a, r.replica.Replica)
	if r.last == r.m.applied && streams > st.streams.Len() {
		a.Failf("the replica has %d streams, and the quorum %d", streams, st.streams.Len())
	}
	c, ok := r.handler.(*calls)
	if !ok || c.leader == nil {
		return
	}
	busy, unsurveyed := 0, 0
	for _, n := range c.leader.busyKeys {
		busy += n
	}
	for s := range st.streams.All() {
		busy -= len(s.led.keys)
		if in := s.led.inherited; in != nil && in.surveyed < in.through {
			unsurveyed++
		}
	}
	if busy != 0 || unsurveyed != c.leader.unsurveyed {
		a.Failf("%d more keys are busy than streams hold, and %d streams are unsurveyed where %d are counted", busy, unsurveyed, c.leader.unsurveyed)
	}
}

// Recovering reports whether the node distrusts its own vote, which it may before it knows the members. It is for tests.
func Recovering(m *Machine) bool { return m.recovering() }

// Served returns the last entry that the node's replica has had, and its digest then. The
// term is zero if there is no replica, or the log lacks that entry. It too is for tests.
func Served(m *Machine) (index, term uint64, _ receiver.Digest) {
	r, ok := m.backend.(*replay)
	if !ok || r.replica == nil || r.last < m.log.base.index || r.last > m.applied {
		return 0, 0, 0
	}
	return r.last, m.log.term(r.last), r.digestAt(r.last)
}

func auditShares(a *queues.Audit, l *leader) {
	st := &l.m.state
	if len(l.draft) > 0 || l.m.applied < l.m.log.last() {
		return // The accounts are ahead of the state.
	}
	if l.streamLimit.Used() != st.streams.Len() || l.letterLimit.Used() != st.letters.Len() || l.backlogLimit.Used() != st.backlog {
		a.Failf("terminals are charged for %d of %d streams, %d of %d dead letters and %d of %d bytes of backlog",
			l.streamLimit.Used(), st.streams.Len(), l.letterLimit.Used(), st.letters.Len(), l.backlogLimit.Used(), st.backlog)
	}
}
