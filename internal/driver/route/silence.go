package route

import (
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
)

// knockEvery is how often a silent host is sent a turn's datagrams.
const knockEvery = 100 * time.Millisecond

// silence rations what goes to nodes' hosts that do not answer. Linux holds datagrams for
// three seconds while it asks for a neighbour's address, and charges them to the socket.
// At the pace of heartbeats, two dead hosts would leave no room for the live ones.
type silence struct{ hosts []unanswered }

// An unanswered host has been sent something since it was last heard.
type unanswered struct {
	host        netip.Addr
	since, last mono.Time // These are the times of the first and the last send.
}

func (s *silence) hear(host netip.Addr) {
	s.hosts = slices.DeleteFunc(s.hosts, func(u unanswered) bool { return u.host == host })
}

// ration takes out the addresses that are to be sent nothing now.
func (s *silence) ration(now mono.Time, f *config.Failover, nodes []netip.AddrPort) []netip.AddrPort {
	patience := max(time.Second, time.Duration(f.BackupMisses)*f.Beat)
	return slices.DeleteFunc(nodes, func(to netip.AddrPort) bool { return !s.allow(now, patience, to.Addr()) })
}

// allow reports whether a datagram may go to the host, and takes it to be sent if so.
func (s *silence) allow(now mono.Time, patience time.Duration, host netip.Addr) bool {
	i := slices.IndexFunc(s.hosts, func(u unanswered) bool { return u.host == host })
	if i < 0 {
		s.hosts = append(s.hosts, unanswered{host, now, now})
		return true
	}
	u := &s.hosts[i]
	if now.Sub(u.since) > patience && now != u.last && now.Sub(u.last) < knockEvery {
		return false
	}
	u.last = now
	return true
}
