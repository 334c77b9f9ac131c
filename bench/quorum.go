package main

import (
	"fmt"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/config"
)

// The quorum family sets three nodes beside JetStream's three replicas.
func quorumScenarios() []scenario {
	memory := accept(config.AckMemory, jetStreamAck, "memory storage")
	disk := accept(config.AckDisk, jetStreamAckFile, "default file storage, which does not sync before it acknowledges")
	replied := scenario{
		name: "replied-memory",
		about: "A quorum of three with `ack = \"memory\"`, and JetStream with memory storage and a consumer, until the reply. " +
			"The percentiles have one in flight.",
		contenders: []*contender{understudy, baseline, jetStream},
		gateway:    gateway.Options{Quorum: config.AckMemory},
		measure:    rateThenRoundTrip,
	}
	return []scenario{
		memory, packed(memory, jetStreamAck),
		disk, packed(disk, jetStreamAckFile),
		replied, packed(replied, jetStream),
	}
}

// accept ends a request when a replicated store has taken it.
func accept(ack config.Ack, rival *contender, storage string) scenario {
	return scenario{
		name: "accept-" + string(ack),
		about: fmt.Sprintf("A quorum of three with `ack = %q`, until accepted; it also delivers to the upstream meanwhile. "+
			"JetStream until its acknowledgement, with no consumer and %s. The percentiles have one in flight.", ack, storage),
		contenders: []*contender{understudy, baseline, rival},
		gateway:    gateway.Options{Quorum: ack, HandOver: true},
		measure:    rateThenRoundTrip,
	}
}

func rateThenRoundTrip(t *trial) {
	rateOnly(t)
	t.recordLatency(t.sample(oneInFlight), 0, 50, 99)
}
