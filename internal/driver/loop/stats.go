package loop

import (
	"net/netip"

	"github.com/understudy-ha/understudy/internal/seal"
)

// Stats is the state of a loop's sockets.
type Stats struct {
	Address    netip.Addr // It is zero while offline.
	Interface  string
	Buffer     int    // The kernel granted a receive buffer of this size.
	Overflows  uint64 // The present sockets dropped so many datagrams.
	SendErrors uint64
	Drops      [seal.Verdicts]uint64
}

// Stats needs the lock.
func (l *Loop) Stats() Stats {
	stats := Stats{SendErrors: l.sendErrors.Load()}
	for v := range stats.Drops {
		stats.Drops[v] = l.drops[v].Load()
	}
	if s := l.sockets; s != nil {
		stats.Address, stats.Interface = s.Addr, s.Interface.Name
		stats.Buffer, stats.Overflows = s.Buffer(), s.Drops()
	}
	return stats
}

// Count adds the loop's counters to a status.
func (s Stats) Count(counters map[string]uint64) {
	counters["socket_overflows"], counters["send_errors"] = s.Overflows, s.SendErrors
	for v := seal.Junk; v < seal.Verdicts; v++ {
		counters["dropped_"+v.String()] = s.Drops[v]
	}
}
