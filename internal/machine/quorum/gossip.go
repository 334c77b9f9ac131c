package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/config"
)

// A node that is new, or has been away, may know the leader from neither its file
// nor its log, and only the leader could bring that log up to date. So every node
// names one member each beat. Gossip decides whom a node talks to, and no more.

// mention returns the member to name in this beat, if there are any.
func (m *Machine) mention() roster {
	r := m.state.roster
	if len(r) == 0 {
		return nil
	}
	return r[m.Beats()%uint64(len(r)):][:1]
}

// gatherGossip notes the members that others name, until the leader is in our roster.
func (m *Machine) gatherGossip() {
	if m.state.roster.withID(m.soft.Lead).id != 0 {
		if len(m.gossipedMembers) > 0 {
			m.gossipedMembers = nil
			m.onRoster()
		}
		return
	}
	for p := range m.peers.All() {
		for _, s := range p.mentioned {
			same := func(known rosterEntry) bool { return known.name == s.name && known.address == s.address }
			if s.name != m.Name && !slices.ContainsFunc(m.state.roster, same) && !slices.ContainsFunc(m.gossipedMembers, same) {
				m.gossipedMembers = append(m.gossipedMembers[max(0, len(m.gossipedMembers)+1-2*config.MaxNodes):], s)
				m.onRoster()
			}
		}
		p.mentioned = nil
	}
}
