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
	}
}
