package terminal

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Without multicast a terminal makes itself known to every node. The leader
// answers with a beacon, and so a new one knows whom to tell at once.
const (
	seekEvery = 200 * time.Millisecond
	seekAgain = 20 * time.Millisecond // While no leader is heard.
)

func (m *Machine) seek(now mono.Time) mono.Time {
	if !m.env.Config.IsQuorum() {
		return mono.Never
	}
	if now >= m.seekAt {
		if m.seekAt = now.Add(seekEvery); now >= m.heardUntil {
			m.seekAt = now.Add(seekAgain)
		}
		m.env.Out.Add(toNodes, wire.KindSeek, nil)
	}
	return m.seekAt
}

// aim sends segments to the leader alone, and reports whether that is a new one.
func (m *Machine) aim(leader wire.Sender) bool {
	return m.env.Config.IsQuorum() && m.path.Aim(leader.Address())
}

func (m *Machine) onRoster(body []byte) {
	var roster wire.Roster
	if roster.Decode(body) {
		*m.env.Roster = roster
	}
}
