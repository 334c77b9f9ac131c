package main

import (
	"fmt"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

// packSize bodies of the usual size fill one datagram of the relay.
const packSize = 11

func speedScenarios() []scenario {
	flatOut := scenario{name: "rate", about: "One stream, as fast as it goes.", contenders: pairAndRivals, measure: rate}
	return []scenario{
		flatOut,
		packed(flatOut, coreNATS),
		{name: "rate-gro", about: "As `rate`, between hosts that have GRO on.", contenders: pairAndRivals, gro: true, measure: rateOnly},
		{name: "round-trip", about: "One request in flight.", contenders: pairAndRivals, measure: roundTrip},
		latencyAt(10),
		latencyAt(50),
		latencyAt(250),
	}
}

// packed measures a scenario's rate when the application packs its bodies, which
// makes up for a rival's cost for each message.
func packed(s scenario, rival *contender) scenario {
	s.about = fmt.Sprintf("As `%s`, but the application packs %d bodies into each message. The rate counts bodies.", s.name, packSize)
	s.name += "-packed"
	s.contenders, s.pack, s.measure = []*contender{understudy, rival}, packSize, rateOnly
	return s
}

func roundTrip(t *trial) { t.recordLatency(t.sample(oneInFlight), 50, 50, 99, 99.9) }

func rateOnly(t *trial) { t.record(charted(rateMeasure), t.sample(t.flatOut(bodySize)).Rate) }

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

func latencyAt(thousands int) scenario {
	return scenario{
		name: fmt.Sprintf("latency-%dk", thousands),
		about: fmt.Sprintf("%d,000 requests/s offered, timed from when each was due. The sender wakes at most every %v.",
			thousands, load.MinPause),
		contenders: pairAndRivals,
		measure: func(t *trial) {
			s := t.sample(t.paced(1000 * float64(thousands)))
			t.recordLatency(s, 99, 50, 90, 99, 99.9)
			t.record(score.Measure{Name: "carried", Unit: "requests/s"}, s.Rate)
		},
	}
}
