package member

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
)

// tenure is what a member remembers of the latest primary.
type tenure struct {
	// Wall, if the driver sets it, dates this node's tenures. Nothing else depends on it.
	Wall func() time.Time

	latest      wire.Tenure
	destination wire.Destination // It is our own, and zero in an arbiter.
	excused     wire.Epoch       // An operator lets this node succeed the primary of this epoch.
}

// destinationOf returns where the named member would send requests.
func destinationOf(cfg *config.Config, name string) wire.Destination {
	for _, a := range cfg.Arbiters {
		if a.Name == name {
			return 0
		}
	}
	where := cfg.Upstream.String()
	if u := cfg.Upstream.URL; u != nil {
		where = u.String() // The query, which is never shown, may name an account.
	}
	sum := sha256.Sum256([]byte(where))
	return wire.Destination(binary.BigEndian.Uint64(sum[:]) | 1)
}

// BeginTenure tells the member that it has become primary.
func (m *Member) BeginTenure(e wire.Epoch) {
	m.latest = wire.Tenure{Epoch: e, Destination: m.destination}
	if m.Wall != nil {
		m.latest.Began = m.Wall().UnixNano()
	}
}

// TenureBegan returns when the primary of an epoch took the role, by its own account,
// if that is the latest epoch.
func (m *Member) TenureBegan(epoch uint64) (time.Time, bool) {
	return time.Unix(0, m.latest.Began), m.latest.Epoch.Counter() == epoch && m.latest.Began != 0
}

// Astray reports whether this node would send requests elsewhere than the latest primary
// did. It must then take the role only if that is handed to it, since the file that is
// wrong may be its own. Once every node has its file, that is taken to be meant.
func (m *Member) Astray() bool {
	if m.destination == 0 || m.latest.Epoch == m.excused || m.latest.Destination == m.destination {
		return false
	}
	for i := range m.voters - len(m.Config.Arbiters) {
		if p := &m.peers[i]; p.Name != m.Name && p.destination != m.destination {
			return true
		}
	}
	return false
}

// Excuse lets a node that is astray succeed the latest primary.
func (m *Member) Excuse() { m.excused = m.latest.Epoch }

func (m *Member) hearTenure(p *Peer, h *wire.Hello) {
	p.destination, p.Astray = h.Destination, h.Astray
	if h.Tenure.Epoch > m.latest.Epoch {
		m.latest = h.Tenure
	}
}
