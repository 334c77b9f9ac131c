package quorum

import "github.com/understudy-ha/understudy/internal/report"

// Standby reports whether this node would lead, and has a majority to elect it
// without the primary.
func (m *Machine) Standby() bool {
	rules, voters, votes := m.Settings.Snapshot(), 0, 1
	for _, s := range m.state.roster {
		if !s.voter {
			continue
		}
		voters++
		if p := m.live(s.id); p != nil && !p.primary && (p.ready || rules.Drained(s.name)) {
			votes++
		}
	}
	return m.Role() == report.Backup && m.beat.ready && m.beat.upstream && 2*votes > voters
}
