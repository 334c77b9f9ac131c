package main

import (
	"time"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

// The fix family sends orders to a QuickFIX/C++ acceptor. It needs g++ and libquickfix-dev.
func fixScenarios() []scenario {
	venue, both := gateway.Options{FIX: true}, []*contender{understudy, directInitiator}
	flatOut := load.Plan{Size: load.MinSize, Streams: 1, Window: 512}
	return []scenario{{
		name: "fix-rate", contenders: both, gateway: venue,
		about:   "Orders with 512 in flight, against a quickfixgo initiator with its file store that is connected straight to the venue.",
		targets: []target{against("FIX order rate ÷ a direct initiator", rateMeasure, directInitiator, score.AtLeast(2))},
		measure: func(t *trial) {
			s := t.sample(flatOut)
			t.record(charted(rateMeasure), s.Rate)
			t.recordCPU(s)
		},
	}, {
		name: "fix-round-trip", about: "One order in flight, until its acknowledgement.", contenders: both, gateway: venue,
		targets: []target{against("FIX round trip ÷ a direct initiator", latencyMeasure(50), directInitiator, score.AtMost(1.5))},
		measure: func(t *trial) {
			t.recordLatency(t.sample(load.Plan{Size: load.MinSize, Streams: 1, Window: 1}), 50, 50, 99)
		},
	}, {
		name: "fix-backup", about: "As `backup`, with orders.", contenders: ours, gateway: venue,
		measure: func(t *trial) { backupCostAt(t, flatOut) },
	}, {
		name: "fix-kill", about: "As `kill`, with orders. The gap at the venue is the longest wait between two orders there.",
		contenders: ours, gateway: venue, once: true,
		measure: gapAtVenue,
	}}
}

func gapAtVenue(t *trial) {
	outages := faults[0].measureAt(t, load.Plan{Size: load.MinSize, Streams: 1, Rate: failoverRate})
	orders := t.gateway.Venue.Orders(t)
	for _, o := range outages {
		var gap time.Duration
		for i := 1; i < len(orders); i++ {
			if before, after := orders[i-1].At, orders[i].At; after.After(o.from) && before.Before(o.to) {
				gap = max(gap, after.Sub(before))
			}
		}
		if gap == 0 {
			t.Fatalf("the venue has no orders from the time of a failover")
		}
		t.record(score.Measure{Name: "gap at the venue, median", Unit: "ms"}, millis(gap))
		t.record(score.Measure{Name: "gap at the venue, longest", Unit: "ms", Max: true}, millis(gap))
	}
}
