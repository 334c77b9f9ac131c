package sender

import (
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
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
		m.seekAt = now.Add(seekEvery)
		if now >= m.heardUntil {
			m.seekAt = now.Add(seekAgain)
		}
		m.env.Out.Add(toNodes, wire.KindDiscover, nil)
	}
	return m.seekAt
}

// aim sends segments to the leader alone, and reports whether that is a new one.
func (m *Machine) aim(leader wire.Sender) bool {
	m.leader = leader
	return m.env.Config.IsQuorum() && m.path.Redirect(leader.Address())
}

// onRoster lets only the leader take nodes off the list. Any other may be new,
// behind or removed, and a node that is not sought is never heard again.
func (m *Machine) onRoster(now mono.Time, from wire.Sender, body []byte) {
	const most = 4 * config.MaxNodes
	var roster wire.Roster
	switch known := *m.env.Roster; {
	case !roster.Decode(body):
	case now >= m.heardUntil:
		others := slices.DeleteFunc(slices.Clone(known), func(a netip.AddrPort) bool { return slices.Contains(roster, a) })
		roster = append(roster, others...)
		*m.env.Roster = roster[:min(len(roster), most)]
	case from == m.leader:
		*m.env.Roster = roster
	}
}
