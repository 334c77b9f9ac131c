package proxy

import (
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/driver/vitals"
)

// tally counts the responses by their Understudy-Outcome.
type tally struct{ replied, notSent, rejected, unknown atomic.Uint64 }

func (t *tally) count(p *problem) {
	switch {
	case p == nil:
		t.replied.Add(1)
	case p.Outcome == outcomeNotSent:
		t.notSent.Add(1)
	case p.Outcome == outcomeRejected:
		t.rejected.Add(1)
	default:
		t.unknown.Add(1)
	}
}

// vitals calls the proxy healthy while it would pass a request on.
func (h *handler) vitals(cluster uint32) vitals.Reading {
	return vitals.Reading{Cluster: cluster, Fault: h.gateway.Reachable(), Metrics: []vitals.Metric{
		{Name: "proxy_replied_total", Help: "Requests that got the server's reply.", Value: float64(h.tally.replied.Load())},
		{Name: "proxy_not_sent_total", Help: "Requests that were not sent.", Value: float64(h.tally.notSent.Load())},
		{Name: "proxy_rejected_total", Help: "Requests that were rejected.", Value: float64(h.tally.rejected.Load())},
		{Name: "proxy_unknown_total", Help: "Requests whose outcome is unknown.", Value: float64(h.tally.unknown.Load())},
		{Name: "proxy_requests", Help: "Requests under way.", Value: float64(len(h.slots))},
		{Name: "proxy_requests_limit", Help: "The value of --max-requests.", Value: float64(cap(h.slots))},
	}}
}
