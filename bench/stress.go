package main

import (
	"time"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

const slowWorkers = 256

// The stress family makes the surroundings worse.
func stressScenarios() []scenario {
	return []scenario{
		{
			name: "slow-handler", contenders: releases, measure: slowHandler,
			about:   "A blocking handler that sleeps 1 ms, with 256 workers and 256 streams: 256,000 requests/s at most.",
			gateway: gateway.Options{Workers: slowWorkers, Delay: time.Millisecond},
		},
		{
			name: "loss", contenders: releases, measure: loss,
			about: "One stream at full rate, then with 1% of the frames lost on every hop.",
		},
		{
			name: "small-buffers", contenders: releases, measure: smallBuffers,
			about: "One stream at full rate, then on a cluster whose sockets get what a `net.core.rmem_max` of 208 KiB grants.",
		},
		{
			name: "overload", contenders: releases, measure: overload,
			about: "16 streams at full rate, then offered twice that.",
		},
	}
}

// recordAgainst records a sample beside one taken just before in good conditions.
func (t *trial) recordAgainst(s, before rig.Sample) {
	t.record(score.Measure{Name: "rate kept", Unit: "%"}, 100*s.Rate/before.Rate)
	t.record(rateMeasure, s.Rate)
	t.record(score.Measure{Name: "gap, longest", Unit: "ms", Max: true}, millis(max(s.Gap, s.Silence)))
	t.recordFrames(s)
}

func slowHandler(t *trial) {
	s := t.sample(load.Plan{Size: bodySize, Streams: slowWorkers, Window: 4})
	t.record(rateMeasure, s.Rate)
	t.recordFrames(s)
	t.recordFairness(s)
}

func loss(t *trial) {
	ld := t.startLoad(t.flatOut(bodySize), 1)
	clean := t.sampleFor(ld, t.duration)
	for _, h := range t.lan.Hosts() {
		h.LoseInbound(0.01)
	}
	t.recordAgainst(t.sampleFor(ld, t.duration), clean)
	ld.Stop()
}

func smallBuffers(t *trial) {
	roomy := t.sample(t.flatOut(bodySize))
	for _, m := range t.gateway.Members() {
		m.Kill()
	}
	// The kernel grants the smaller of the request and the limit, so asking
	// for the limit gives the same buffer as being held to it.
	t.scenario.gateway.Settings = map[string]string{"network.socket_buffer": `"208KiB"`}
	t.startSystem()
	t.recordAgainst(t.sample(t.flatOut(bodySize)), roomy)
}

func overload(t *trial) {
	// The first load keeps queues short, as a load that is just carried would.
	full := t.sample(load.Plan{Size: bodySize, Streams: 16, Window: 256})
	s := t.sample(load.Plan{Size: bodySize, Streams: 16, Rate: 2 * full.Rate})
	t.recordAgainst(s, full)
	t.recordFairness(s)
	_, peak := rig.Resident(t, t.system.Servers[rig.Primary]...)
	t.record(score.Measure{Name: "peak memory, primary", Unit: "MB"}, megabytes(peak))
}
