package quorum

import (
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A follower that has proof of its leader's death need not wait for missed heartbeats.
// It stops listening to that process, which fixes the end of its log, and tells the
// others both. Once every live voter has done so, they all rank the same heartbeats,
// and only the best stands. If anything is missing, the timer in election.go takes over.
//
// This only starts an election sooner, so a false proof costs one election at most.

// A death is what a node has been told of a leader's end.
type death struct {
	term    uint64 // It led this term.
	process wire.Sender
	until   uint64 // After this beat of ours the proof has lapsed.
	stood   bool
}

// Watch returns the process that the driver should watch, which is the leader's.
func (m *Machine) Watch() member.Watch {
	if p := m.live(m.soft.Lead); p != nil {
		return m.Peer(p.name).Watch(p.watchPort)
	}
	return member.Watch{}
}

// PeerDied tells the node that the kernel has reported the process's death.
func (m *Machine) PeerDied(process wire.Sender) {
	if p := m.live(m.soft.Lead); p != nil && p.sender == process {
		m.onLeaderDeath(p)
	}
}

// hearOfDeath takes another follower's word, since our own proof may be late or kept out
// by a firewall. It does so once in a term, or two nodes could keep a false one alive.
func (m *Machine) hearOfDeath(term uint64) {
	if term != m.log.hard.term || term <= m.death.term {
		return
	}
	if p := m.live(m.soft.Lead); p != nil {
		m.onLeaderDeath(p)
	}
}

func (m *Machine) onLeaderDeath(leader *peer) {
	m.death = death{term: m.log.hard.term, process: leader.sender, until: m.Beats() + uint64(m.Timeout())}
	m.MarkDown(m.Peer(leader.name))
	_ = m.raft.ForgetLeader() // This ends its lease. It cannot fail.
	m.urgent = true
	if !leader.transferring {
		m.reason = wire.ReasonDied
	}
}

// deadTerm returns the term whose leader has just died, or zero.
func (m *Machine) deadTerm() uint64 {
	if m.Beats() > m.death.until {
		return 0
	}
	return m.death.term
}

// isDead reports whether a datagram is one of a dead leader's last, which would renew its lease.
func (m *Machine) isDead(process wire.Sender) bool {
	return m.deadTerm() != 0 && process == m.death.process
}

// succeedsDeadLeader reports whether this node should stand now. It says so once for a death.
func (m *Machine) succeedsDeadLeader() bool {
	term := m.deadTerm()
	if term == 0 || term != m.log.hard.term || m.death.stood {
		return false
	}
	own := m.beat
	own.last = m.log.lastID()
	var survivors, willing []*heartbeat
	voters := 0
	for _, s := range m.state.roster {
		if !s.voter {
			continue
		}
		voters++
		h, astray := &own, m.Astray()
		if s.id != m.log.hard.id {
			p := m.live(s.id)
			if p == nil || !m.Live(m.Peer(p.name)) {
				continue
			}
			if p.deadTerm != term {
				return false
			}
			h, astray = &p.heartbeat, m.Peer(p.name).Astray
		}
		survivors = append(survivors, h)
		if h.ready && !astray {
			willing = append(willing, h)
		}
	}
	var best *heartbeat
	for _, h := range willing {
		if 2*h.votesAmong(survivors) > voters && (best == nil || h.outranks(best)) {
			best = h
		}
	}
	m.death.stood = best == &own
	return m.death.stood
}

// outranks leaves a tie to the order of the roster, which is the same on every node.
func (h *heartbeat) outranks(other *heartbeat) bool {
	return h.rank() > other.rank() || h.rank() == other.rank() && h.last.after(other.last)
}

// votesAmong counts the nodes whose vote counts, and whose log is no better than this one's.
func (h *heartbeat) votesAmong(nodes []*heartbeat) (votes int) {
	for _, other := range nodes {
		if other.votes && !other.last.after(h.last) {
			votes++
		}
	}
	return votes
}
