package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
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
		before := len(m.gossipedMembers)
		m.gossipedMembers = slices.DeleteFunc(m.gossipedMembers, func(s rosterEntry) bool { return !m.mayHaveMoved(s) })
		if len(m.gossipedMembers) != before {
			m.onRoster()
		}
		return
	}
	for p := range m.peers.All() {
		for _, s := range p.mentioned {
			m.noteGossip(s)
		}
		p.mentioned = nil
	}
}

func (m *Machine) noteGossip(s rosterEntry) {
	same := func(known rosterEntry) bool { return known.name == s.name && known.address == s.address }
	if s.name != m.Name && !slices.ContainsFunc(m.state.roster, same) && !slices.ContainsFunc(m.gossipedMembers, same) {
		m.gossipedMembers = append(m.gossipedMembers[max(0, len(m.gossipedMembers)+1-2*config.MaxNodes):], s)
		m.onRoster()
	}
}

// noticeMove looks for a member that has started at a new address. Its word is only gossip,
// since it cannot prove that it is live until our challenges go there.
func (m *Machine) noticeMove(d *wire.Datagram) {
	for i := range m.peers.Len() {
		if p := m.peers.At(i); p.sender == d.Sender && m.hears(p) {
			return
		}
	}
	records := d.Records
	for kind, body, ok := records.Next(); ok; kind, body, ok = records.Next() {
		var h heartbeat
		if kind != wire.KindQuorumHeartbeat || !h.decode(body) {
			continue
		}
		m.onStranger(&h)
		m.noteStray(&h)
		if s := m.state.roster.withID(h.id); s.id != 0 {
			s.address = h.address
			m.noteGossip(s)
		}
	}
}

// mayHaveMoved reports whether gossip may have a newer address for a member than the log has.
func (m *Machine) mayHaveMoved(gossip rosterEntry) bool {
	s, p := m.state.roster.withID(gossip.id), m.live(gossip.id)
	return s.id != 0 && s.address != gossip.address && (p == nil || p.address == gossip.address)
}
