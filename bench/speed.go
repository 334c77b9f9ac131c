package main

import (
	"fmt"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

func speedScenarios() []scenario {
	return []scenario{
		{name: "rate", about: "One stream, as fast as it goes. JetStream's backup is its two followers, and it runs with GOGC=400.", contenders: allThree, measure: rate},
		{name: "round-trip", about: "One request in flight.", contenders: allThree, measure: func(t *trial) {
			t.recordLatency(t.sample(oneInFlight), 50, 50, 99, 99.9)
		}},
		latencyAt(10, allThree...),
		latencyAt(50, allThree...),
		latencyAt(250, understudy, bareRelay),
	}
}

func rate(t *trial) {
	ld := t.startLoad(t.flatOut(bodySize), 1)
	s := t.sampleFor(ld, 2*t.duration) // The headline gets longer.
	ld.Stop()

	t.record(charted(rateMeasure), s.Rate)
	t.recordCPU(s)
	t.recordFrames(s)
	t.record(score.Measure{Name: "allocations, terminal", Unit: "per request"}, float64(s.Allocs)/float64(s.Replies))
	_, peak := rig.Resident(t, t.system.Servers[rig.Primary]...)
	t.record(score.Measure{Name: "peak memory, primary", Unit: "MB"}, megabytes(peak))
}

func latencyAt(thousands int, who ...*contender) scenario {
	return scenario{
		name: fmt.Sprintf("latency-%dk", thousands),
		about: fmt.Sprintf("%d,000 requests/s offered, timed from when each was due. The sender wakes at most every %v.",
			thousands, load.MinPause),
		contenders: who,
		measure: func(t *trial) {
			s := t.sample(t.paced(1000 * float64(thousands)))
			t.recordLatency(s, 99, 50, 90, 99, 99.9)
			t.record(score.Measure{Name: "carried", Unit: "requests/s"}, s.Rate)
		},
	}
}
