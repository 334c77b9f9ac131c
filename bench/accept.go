package main

// The accept family ends a request when a replicated store has taken it.
func acceptScenarios() []scenario {
	return []scenario{{
		name:       "publish-to-ack",
		about:      "JetStream until its acknowledgement, with memory and with file storage; Understudy's pair until the reply. The percentiles have one in flight.",
		contenders: []*contender{understudy, jetStreamAck, jetStreamAckFile},
		measure: func(t *trial) {
			t.record(charted(rateMeasure), t.sample(t.flatOut(bodySize)).Rate)
			t.recordLatency(t.sample(oneInFlight), 0, 50, 99)
		},
	}}
}
