package quorum

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/understudy-ha/understudy/internal/mono"
)

// This file decides what happens when the nodes of two quorums meet, as they can after a
// recovery or a restore. Raft keeps their logs apart, but terminals could use either.

// errSuperseded outlasts a restart. Otherwise the nodes that gave way could elect a primary
// whenever the others are away for a moment.
var errSuperseded = errors.New("this node's quorum has been replaced by another, after a recovery or a restore, so its log is out of date: " +
	"move its state directory away, and start it again; if this is the state to keep, `understudy backup` still reads it")

type rivalry struct {
	contested int    // For so many beats this node has been primary beside an older one of another quorum.
	ledUntil  uint64 // Until this beat, its own quorum counts as having a primary.
	// A node that is no peer, and has the log of the quorum that ours replaced, was heard from this address.
	stray      netip.AddrPort
	strayUntil mono.Time
}

// judgeRivals is called each beat.
//
// The operator has said that the old quorum is gone, so its nodes give way to the new one.
// If it has a primary after all, both may have served. Then the primary whose process is
// younger gives way: that is either a restore beside a live quorum, or an old one come back.
func (m *Machine) judgeRivals() {
	l := &m.log
	if l.hard.fate == superseded {
		if l.synced.batch >= l.voted {
			m.err = errSuperseded
		}
		return
	}
	// This outlasts an election, and the time for which a primary that was frozen still thinks that it is one.
	patience := 3 * m.Config.Failover.BackupMisses
	if m.leading() || m.live(m.soft.Lead) != nil {
		m.ledUntil = m.Beats() + uint64(patience)
	}
	met, contested := false, false
	for p := range m.peers.All() {
		if !m.isRival(p) {
			continue
		}
		met = true
		switch {
		case m.Beats() < m.ledUntil:
			contested = contested || m.leading() && p.primary && m.Peer(p.name).StartedBefore(m.started)
		case p.predecessor == m.state.incarnation:
			m.giveWay()
		case p.primary && p.incarnation != m.state.predecessor():
			m.err = fmt.Errorf("%s is the primary of another quorum (%016x; this node's is %016x): stop the one that is out of date, "+
				"and move its state directories away", p.name, p.incarnation, m.state.incarnation)
		}
	}
	// Two primaries of one upstream keep ending each other's terms, so the beats need not come in a row.
	switch {
	case !met:
		m.contested = 0
	case contested:
		m.contested++
	}
	if m.contested > patience {
		m.giveWay()
	}
}

func (m *Machine) isRival(p *peer) bool {
	return m.log.hard.fate == inUse && m.hears(p) && m.state.incarnation != 0 && p.incarnation != 0 && p.incarnation != m.state.incarnation
}

func (m *Machine) giveWay() {
	m.log.hard.fate = superseded
	m.log.saveVote()
}

// noteStray takes the heartbeat of a node that is no peer. It cannot hear us, so an operator must stop it.
func (m *Machine) noteStray(h *heartbeat) {
	if h.incarnation != 0 && h.incarnation == m.state.predecessor() {
		m.stray, m.strayUntil = h.address, m.now.Add(m.beats(2*m.Config.Failover.BackupMisses))
	}
}

func (m *Machine) describeStray() string {
	if m.now >= m.strayUntil || !m.stray.IsValid() {
		return ""
	}
	return m.stray.String()
}
