package main

import (
	"fmt"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
)

// baselinePair is the baseline's pair, whatever the scenario makes of Understudy.
var baselinePair = &contender{name: "baseline-pair", start: func(t *trial) *rig.System {
	t.gateway = gateway.Start(t, t.lan, gateway.Options{Release: t.baseline})
	return &t.gateway.System
}}

func serviceScenarios() []scenario {
	return []scenario{echoService(config.AckMemory, 1, 1.2), echoService(config.AckDisk, 0.8, 3.5)}
}

func echoService(ack config.Ack, rate, roundTrip float64) scenario {
	what := fmt.Sprintf("A service with `ack = %q`", ack)
	return scenario{
		name:       "service-" + string(ack),
		about:      what + " that echoes on three nodes, and the baseline's pair, both through `publish`. The p50 has one in flight.",
		contenders: []*contender{understudy, baselinePair},
		gateway:    gateway.Options{Quorum: ack, Service: true},
		measure: func(t *trial) {
			t.record(rateMeasure, t.publish(usualPace).Rate)
			t.record(p50, t.publish(usualRoundTrip, "--window", "1").P50)
		},
		targets: []target{
			against(what+": rate ÷ the baseline pair's", rateMeasure, baselinePair, score.AtLeast(rate)),
			against(what+": p50 ÷ the baseline pair's", p50, baselinePair, score.AtMost(roundTrip)),
		},
	}
}
