package quorum

import (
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
