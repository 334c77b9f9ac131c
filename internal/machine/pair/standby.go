package pair

import (
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// missedLife is how long missed requests count against a node once traffic has stopped.
const missedLife = 3 * time.Second

// missedRequests counts the beats in which the other node has heard requests, since
// this one last did.
type missedRequests struct {
	beats int
	left  time.Duration
}

func (r *missedRequests) compare(before, after *wire.Heartbeat) {
	if after.Heard[wire.SenseRequests] > before.Heard[wire.SenseRequests] {
		r.beats++
		r.left = missedLife
	}
}

func (r *missedRequests) beat(heard bool, length time.Duration) {
	r.left -= length
	if heard || r.left <= 0 {
		*r = missedRequests{}
	}
}

// describeStandby says whether this node would take over, and could then serve.
func (m *Machine) describeStandby(n *report.Node) {
	if m.missed.beats > m.Timeout() {
		n.Handicaps = append(n.Handicaps, report.MissesRequests)
	}
	if m.Astray() {
		n.Handicaps = append(n.Handicaps, report.Astray)
	}
	n.Standby = m.Role() == report.Backup && m.ready() && m.upstream.Works() && m.arbiter != nil && len(n.Handicaps) == 0
}
