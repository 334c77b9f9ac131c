package main

import (
	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

var httpCallers = load.Plan{Size: bodySize, Streams: 64, Window: 1}

// The http family has HTTP at both ends.
func httpScenarios() []scenario {
	return []scenario{{
		name:       "http-64",
		about:      "64 HTTP callers and an HTTP echo. Between them, the proxy and the connector, or two httputil.ReverseProxy processes with pooled buffers and connections.",
		contenders: []*contender{understudy, reverseProxies},
		gateway:    gateway.Options{HTTP: true},
		targets:    []target{against("Proxy and connector ÷ two reverse proxies", rateMeasure, reverseProxies, score.AtLeast(2))},
		measure: func(t *trial) {
			s := t.sample(httpCallers)
			t.record(charted(rateMeasure), s.Rate)
			t.recordLatency(s, 0, 50, 99)
			t.recordCPU(s)
		},
	}, {
		name:       "million-keys",
		about:      "The backup starts on a journal of a million idempotency keys, and sends them to the primary under load. Then the same callers' rate against that before, reads with keys against reads without, and a backup that is sent every key.",
		contenders: ours, once: true, soak: true, measure: millionKeys,
		// A swap is to be counted, and must not end the load with an unknown outcome.
		gateway: gateway.Options{HTTP: true, Settings: map[string]string{"connector.deduplicates": "true"}},
	}}
}
