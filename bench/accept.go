package main

import (
	"fmt"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/config"
)

// The accept family ends a request when a replicated store has taken it.
func acceptScenarios() []scenario {
	return []scenario{
		accept(config.AckMemory, jetStreamAck, "memory storage"),
		accept(config.AckDisk, jetStreamAckFile, "default file storage, which does not sync before it acknowledges"),
	}
}

func accept(ack config.Ack, rival *contender, storage string) scenario {
	return scenario{
		name: "accept-" + string(ack),
		about: fmt.Sprintf("A quorum of three with `ack = %q`, until accepted; it also delivers to the upstream meanwhile. "+
			"JetStream until its acknowledgement, with no consumer and %s. The pair replicates nothing, and is timed until the reply. "+
			"The percentiles have one in flight.", ack, storage),
		contenders: []*contender{understudy, rival, pair},
		gateway:    gateway.Options{Quorum: ack, HandOver: true},
		measure: func(t *trial) {
			t.record(charted(rateMeasure), t.sample(t.flatOut(bodySize)).Rate)
			t.recordLatency(t.sample(oneInFlight), 0, 50, 99)
		},
	}
}
