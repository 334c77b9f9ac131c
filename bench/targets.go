package main

import (
	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
)

// targetsFamily also selects any scenario of another family that has a target.
const targetsFamily = "targets"

var (
	p50, p99  = latencyMeasure(50), latencyMeasure(99)
	rateAlone = score.Measure{Name: "rate, one alone", Unit: rateMeasure.Unit}
	p50Alone  = score.Measure{Name: "p50, alone", Unit: p50.Unit}
	p50Direct = score.Measure{Name: "p50, the library", Unit: p50.Unit}

	smallCalls = load.Plan{Size: bodySize, Streams: 1, Window: 1, Call: true}
	quietPlan  = load.Plan{Size: bodySize, Streams: 1, Rate: 1000}
)

// Each scenario of the targets family measures no more than its ratios need.
func targetScenarios() []scenario {
	return []scenario{
		{
			name: "target-busy", contenders: ours, measure: busyTerminals,
			about:   "20 terminals on 20 hosts, each as fast as it goes, and one alone.",
			targets: []target{between("20 busy terminals ÷ one alone", rateMeasure, rateAlone, score.AtLeast(0.9))},
		},
		{
			name: "target-idle", contenders: ours, measure: idleTerminals,
			about:   "One busy terminal among 18 that have a stream open and send nothing, and alone.",
			targets: []target{between("One terminal among 18 idle ÷ alone", rateMeasure, rateAlone, score.AtLeast(0.9))},
		},
		{
			name: "target-quiet", contenders: releases, measure: quietTerminal,
			about: "A terminal that sends 1,000 requests/s beside one that goes as fast as it can, and alone. The rate is the busy one's.",
			targets: []target{
				between("A quiet terminal's p50 beside a busy one ÷ alone", p50, p50Alone, score.AtMost(5)),
				against("The busy one's rate ÷ the baseline's", rateMeasure, baseline, score.AtLeast(0.9)),
			},
		},
		{
			name: "target-call", contenders: ours,
			measure: manyAgainstOne(load.Plan{Streams: 256, Window: 1, Call: true}, load.Plan{Streams: 1}),
			about:   "`Call` from 256 goroutines, and one stream as fast as it goes.",
			targets: []target{between("`Call` from 256 goroutines ÷ one stream's rate", rateMeasure, rateAlone, score.AtLeast(0.65))},
		},
		{
			name: "target-streams", contenders: ours,
			measure: manyAgainstOne(load.Plan{Streams: 1000, Window: 2}, load.Plan{Streams: 1, Window: 2000}),
			about:   "2,000 requests in flight, on 1,000 streams and on one.",
			targets: []target{between("1,000 streams ÷ one", rateMeasure, rateAlone, score.AtLeast(0.75))},
		},
		{
			name: "target-rate", contenders: []*contender{understudy, bareRelay}, measure: rateOnly,
			about:   "One stream, as fast as it goes.",
			targets: []target{against("The pair's rate ÷ the relay's", rateMeasure, bareRelay, score.AtLeast(0.65))},
		},
		{
			name: "target-gro", contenders: releases, gro: true, measure: rateOnly,
			about:   "One stream, as fast as it goes, between hosts that have GRO on.",
			targets: []target{against("The pair's rate with GRO on ÷ the baseline's", rateMeasure, baseline, score.AtLeast(1.6))},
		},
		{
			name: "target-round-trip", contenders: []*contender{understudy, bareRelay}, measure: roundTrip,
			about: "One request in flight.",
			targets: []target{
				against("The pair's p50 ÷ the relay's", p50, bareRelay, score.AtMost(1.1)),
				against("The pair's p99 ÷ the relay's", p99, bareRelay, score.AtMost(1.3)),
			},
		},
		{
			name: "target-publish", contenders: ours, measure: publishRoundTrip,
			about:   "One request in flight from `understudy publish`, by its own summary, and from the library.",
			targets: []target{between("`publish`'s p50 ÷ the library's", p50, p50Direct, score.AtMost(1.1))},
		},
		{
			name: "target-quorum-memory", contenders: []*contender{understudy, jetStreamAck}, measure: roundTrip,
			about:   "As `accept-memory`, with one request in flight.",
			gateway: gateway.Options{Quorum: config.AckMemory, HandOver: true},
			targets: []target{against("A quorum in memory, p50 until accepted ÷ JetStream's", p50, jetStreamAck, score.AtMost(0.5))},
		},
		{
			name: "target-quorum-disk", contenders: releases, measure: roundTrip,
			about:   "As `accept-disk`, with one request in flight.",
			gateway: gateway.Options{Quorum: config.AckDisk, HandOver: true},
			targets: []target{against("A quorum on disk, p50 until accepted ÷ the baseline's", p50, baseline, score.AtMost(0.55))},
		},
		{
			name: "target-quorum-rate", contenders: releases, measure: rateOnly,
			about:   "One stream through a quorum on disk, as fast as it goes, until the reply.",
			gateway: gateway.Options{Quorum: config.AckDisk},
			targets: []target{against("A quorum's rate ÷ the baseline's", rateMeasure, baseline, score.AtLeast(1.6))},
		},
		{
			name: "target-large", contenders: ours, measure: largeBodies,
			about:   "`Call` from one goroutine beside another terminal that sends 1 MiB bodies as fast as it can, and alone. The rate is of those bodies.",
			targets: []target{between("A small call's p50 beside 1 MiB bodies ÷ alone", p50, p50Alone, score.AtMost(5))},
		},
	}
}

// inTurn runs two measurements, and changes their order from round to round.
func (t *trial) inTurn(first, second func()) {
	if t.round%2 == 1 {
		first, second = second, first
	}
	first()
	second()
}

func (t *trial) recordRateAlone() { t.record(rateAlone, t.sample(t.flatOut(bodySize)).Rate) }

func busyTerminals(t *trial) {
	t.inTurn(t.recordRateAlone, func() {
		ld := t.startLoad(t.flatOut(bodySize), 20)
		s := t.sampleFor(ld, crowdFactor*t.duration)
		ld.Stop()
		t.record(rateMeasure, s.Rate)
		t.recordFairness(s)
	})
}

func idleTerminals(t *trial) {
	t.inTurn(t.recordRateAlone, func() {
		idlers := t.startNeighbours(load.Plan{Size: bodySize, Streams: 1, Idle: true}, 18)
		rateOnly(t)
		idlers.Stop()
	})
}

func manyAgainstOne(many, one load.Plan) func(*trial) {
	many.Size, one.Size = bodySize, bodySize
	return func(t *trial) {
		t.inTurn(
			func() { t.record(rateAlone, t.sample(one).Rate) },
			func() { t.record(rateMeasure, t.sample(many).Rate) },
		)
	}
}

func quietTerminal(t *trial) { t.latencyBeside(quietPlan, t.flatOut(bodySize)) }

func largeBodies(t *trial) { t.latencyBeside(smallCalls, t.flatOut(1<<20)) }

// latencyBeside times a light load alone and beside a heavy one, whose rate it records too.
func (t *trial) latencyBeside(light, heavy load.Plan) {
	alone := func() { t.record(p50Alone, micros(t.sample(light), 50)) }
	t.inTurn(alone, func() {
		neighbour := t.startNeighbours(heavy, 1)
		ld := t.startLoad(light, 1)
		samples := t.sampleAll(t.duration, ld, neighbour)
		neighbour.Stop()
		ld.Stop()
		t.recordLatency(samples[0], 0, 50, 99)
		t.record(rateMeasure, samples[1].Rate)
	})
}

func publishRoundTrip(t *trial) {
	library := func() { t.record(p50Direct, micros(t.sample(oneInFlight), 50)) }
	t.inTurn(library, func() { t.record(p50, t.publish(usualRoundTrip, "--window", "1").P50) })
}
