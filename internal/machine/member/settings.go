package member

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
)

// firstCatchUp bounds the wait for the settings of a member that has never had
// them all. It is ample for a full store.
const firstCatchUp = time.Second

// store is the member's part of the settings. The member passes it its records
// and the time. The driver restores it from its journal before anything else,
// and then deals with Stored as package settings describes.
type store struct {
	Settings *settings.Store
	Stored   settings.Output

	tickedAt mono.Time // It is the time of the present turn.
	caughtUp bool      // At some time in this run, a majority had the same settings as we.
}

func (m *Member) openStore() {
	cfg := settings.Config{Name: m.Name, Run: m.Rand.Uint64()}
	for _, p := range m.peers {
		cfg.Members = append(cfg.Members, p.Name)
	}
	var err error
	m.Settings, err = settings.New(0, cfg)
	if err != nil {
		panic(err) // The configuration was checked.
	}
	m.Stored.Outbox = m.Out
}

// Set starts a write, like [settings.Store.Set], unless it would leave no node
// that could be primary.
func (m *Member) Set(now mono.Time, wall time.Time, key, value string) (settings.WriteID, error) {
	if node, drains := settings.Drains(key, value); drains {
		if err := m.mayDrain(node); err != nil {
			return 0, err
		}
	}
	return m.Settings.Set(now, wall, key, value, &m.Stored)
}

// Record starts a write of the member's own, whose result nobody awaits. If it is
// refused or lost, the caller finds the key still missing, and tries again.
func (m *Member) Record(key, value string) {
	wall := time.Unix(0, m.started).Add(m.uptime())
	_, _ = m.Settings.Set(m.tickedAt, wall, key, value, &m.Stored)
}

// uptime leaves out the beats that a stall has skipped.
func (m *Member) uptime() time.Duration { return time.Duration(m.beats) * m.Config.Failover.Beat }

// HasAllSettings reports whether no member that could be asked has a setting that we
// lack. With no majority alive, a new member first listens for the others so long.
func (m *Member) HasAllSettings(listen time.Duration) bool {
	majoritySame, anyOther := m.compare()
	return !anyOther && (majoritySame && !m.Listening() || m.uptime() > listen)
}

func (m *Member) mayDrain(node string) error {
	nodes := m.peers[:m.voters-len(m.Config.Arbiters)]
	if !slices.ContainsFunc(nodes, func(n Peer) bool { return n.Name == node }) {
		return fmt.Errorf("no node is named %q", node)
	}
	for _, n := range nodes {
		if n.Name != node && m.hears(n.Name) && !m.Settings.Snapshot().Drained(n.Name) {
			return nil
		}
	}
	return fmt.Errorf("%s is the only node that could be primary: every other is down or drained", node)
}

func (m *Member) hears(name string) bool {
	p := m.Peer(name)
	return name == m.Name || p != nil && m.Live(p)
}

// HearsMajority reports whether enough members are live for a write.
func (m *Member) HearsMajority() bool {
	n := 0
	for i := range m.voters {
		if m.hears(m.peers[i].Name) {
			n++
		}
	}
	return 2*n > m.voters
}

// compare reports whether a majority, ourselves included, is live and has the
// settings that we have, and whether any live member has others or has not said.
func (m *Member) compare() (majoritySame, anyOther bool) {
	same := 1
	for i := range m.voters {
		switch p := &m.peers[i]; {
		case !m.Live(p):
		case m.Settings.Agrees(p.Name):
			same++
		default:
			anyOther = true
		}
	}
	return 2*same > m.voters, anyOther
}

// Behind reports whether a node that has been primary for so many beats should
// still hold requests back, because a live member may know of a halt that it
// has missed. Members that are down cannot make it wait, and none can for long.
func (m *Member) Behind(tenure int) bool {
	patience := m.Timeout()
	if !m.caughtUp {
		patience = max(patience, int(firstCatchUp/m.Config.Failover.Beat))
	}
	majoritySame, anyOther := m.compare()
	return anyOther && !majoritySame && tenure <= patience
}

func (m *Member) tickStore(now mono.Time) {
	m.tickedAt = now
	if now >= m.Settings.Deadline() {
		m.Settings.Tick(now, &m.Stored)
	}
	if !m.caughtUp {
		m.caughtUp, _ = m.compare()
	}
}
