package sender

import (
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Finder is how a terminal finds the primary. Each terminal needs its own.
type Finder interface {
	// search sends what is due, and returns when it must next be called.
	search(m *Machine, now mono.Time) mono.Time
	// onBeacon reports whether segments go to another process from now on.
	onBeacon(m *Machine, primary wire.Sender) bool
	onRoster(m *Machine, now mono.Time, from wire.Sender, body []byte)
}

// ByGroup is the finder for multicast, where every node hears every request and
// there is nothing to find.
func ByGroup() Finder { return byGroup{} }

type byGroup struct{}

func (byGroup) search(*Machine, mono.Time) mono.Time              { return mono.Never }
func (byGroup) onBeacon(*Machine, wire.Sender) bool               { return false }
func (byGroup) onRoster(*Machine, mono.Time, wire.Sender, []byte) {}

// ByAsking is the finder for unicast. The terminal makes itself known to every
// node, and the primary answers with a beacon. So a new primary knows at once
// whom to tell.
func ByAsking() Finder { return new(byAsking) }

const (
	askEvery = 200 * time.Millisecond
	askAgain = 20 * time.Millisecond // This applies while no primary is heard.
)

type byAsking struct {
	askAt   mono.Time
	primary wire.Sender // It sent the last beacon.
}

func (f *byAsking) search(m *Machine, now mono.Time) mono.Time {
	if now >= f.askAt {
		f.askAt = now.Add(askEvery)
		if now >= m.heardUntil {
			f.askAt = now.Add(askAgain)
		}
		// Nodes that have lost their state learn from this that there was a quorum.
		m.env.Send(toNodes, wire.KindDiscover, &m.voucher)
	}
	return f.askAt
}

func (f *byAsking) onBeacon(m *Machine, primary wire.Sender) bool {
	f.primary = primary
	return m.uplink.path.Redirect(primary.Address())
}

// onRoster lets only the primary take nodes off the list. Any other may be new,
// behind or removed, and a node that is not asked is never heard again.
func (f *byAsking) onRoster(m *Machine, now mono.Time, from wire.Sender, body []byte) {
	const most = 4 * config.MaxNodes
	var roster wire.Roster
	if !roster.Decode(body) {
		return
	}
	switch {
	case now >= m.heardUntil:
		others := slices.DeleteFunc(slices.Clone(*m.env.Roster), func(a netip.AddrPort) bool { return slices.Contains(roster, a) })
		roster = append(roster, others...)
		*m.env.Roster = roster[:min(len(roster), most)]
	case from == f.primary:
		*m.env.Roster = roster
	}
}
