package quorum

import (
	"errors"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// mostLag is how far behind the primary a follower may be, and still count as a spare.
const mostLag = 500 * time.Millisecond

// pace follows how well a follower keeps up with the primary. Its times are in beats.
type pace struct {
	target   uint64 // The primary has applied this entry.
	lag      int    // We have known that for so long, without applying it.
	unsought int    // Terminals have reached the primary for so long, and not us.
	lastLag  int    // The last target took so long.
	sought   bool   // It is from the primary's last heartbeat.
}

func (m *Machine) followPace(primary *heartbeat) {
	m.pace.sought = primary.sought
	if m.backend.served() >= m.pace.target || primary.applied < m.pace.target {
		m.pace.target, m.pace.lag, m.pace.lastLag = primary.applied, 0, m.pace.lag
	}
	if m.backend.served() >= primary.applied {
		m.pace.lastLag = 0
	}
}

func (m *Machine) agePace() {
	p := &m.pace
	if m.backend.served() < p.target {
		p.lag++
	}
	p.unsought++
	if m.beat.sought || !p.sought || m.Primary() || m.quiet > m.Timeout() {
		p.unsought = 0
	}
}

func (m *Machine) lags() bool {
	return !m.Primary() && m.beats(max(m.pace.lag, m.pace.lastLag)) > mostLag
}

// caughtUp reports whether the node could serve soon, if it were elected.
func (m *Machine) caughtUp() bool {
	served := m.backend.served()
	return served >= m.applied || served >= m.log.base.index && !m.lags()
}

func (m *Machine) handicaps() (list []report.Handicap) {
	if m.lags() {
		list = append(list, report.Lags)
	}
	if m.diskHangs() {
		list = append(list, report.DiskHangs)
	}
	if m.beats(m.pace.unsought) > soughtFor/2 { // A new terminal may reach the primary one search sooner.
		list = append(list, report.MissesRequests)
	}
	if m.Astray() {
		list = append(list, report.Astray)
	}
	return list
}

// Standby reports whether this node would lead and could serve, with a majority that
// lacks the primary, keeps up, and hears it.
func (m *Machine) Standby() bool {
	rules, voters, votes := m.Settings.Snapshot(), 0, 1
	for _, s := range m.state.roster {
		if !s.voter {
			continue
		}
		voters++
		p := m.live(s.id)
		if p == nil || p.primary || p.lags {
			continue
		}
		// A node that is astray would not stand, and may refuse its vote to our shorter log.
		if heard := m.Peer(p.name); m.Heeds(heard) && !heard.Astray && (p.ready || rules.Drained(s.name)) {
			votes++
		}
	}
	return m.Role() == report.Backup && m.beat.ready && m.upstream.Works() && len(m.handicaps()) == 0 && 2*votes > voters
}

// Promote lets a node that is astray stand for election.
func (m *Machine) Promote() error {
	switch {
	case !m.Astray():
		return errors.New("only a majority can make a quorum's node primary: use switchover, or drain the others")
	case m.quiet <= m.Timeout():
		return errors.New("the primary is alive; use switchover")
	}
	m.Excuse()
	return nil
}
