package main

import (
	"github.com/understudy-ha/understudy/bench/internal/broker"
	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/orders"
	"github.com/understudy-ha/understudy/bench/internal/relay"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/web"
)

type contender struct {
	name  string
	start func(*trial) *rig.System
	// windows lists those to try for a message size; the best is used. It is nil
	// for a contender that brings its own flow control.
	windows func(size int) []int
}

func (c *contender) String() string { return c.name }

var (
	understudy = &contender{name: "understudy", start: func(t *trial) *rig.System { return t.startGateway(gateway.Release{}) }}
	// baseline is the commit that -baseline names, and takes no part without that flag.
	// A scenario must leave it out if it needs a feature that the first release lacks.
	baseline = &contender{name: "baseline", start: func(t *trial) *rig.System { return t.startGateway(t.baseline) }}

	bareRelay      = &contender{"relay", func(t *trial) *rig.System { return relay.Start(t, t.lan) }, relay.Windows}
	reverseProxies = &contender{name: "reverse-proxies", start: func(t *trial) *rig.System { return web.StartChain(t, t.lan) }}

	directInitiator = &contender{name: "quickfixgo", start: func(t *trial) *rig.System { return orders.StartDirect(t, t.lan) }}

	coreNATS         = &contender{"nats", func(t *trial) *rig.System { return broker.StartCore(t, t.lan) }, broker.Windows}
	jetStream        = jetStreamAs("jetstream", broker.Options{})
	jetStreamAck     = jetStreamAs("jetstream-ack", broker.Options{AckOnly: true})
	jetStreamAckFile = jetStreamAs("jetstream-ack-file", broker.Options{AckOnly: true, File: true})

	contenders = []*contender{understudy, baseline, baselinePair, bareRelay, coreNATS, jetStream, jetStreamAck, jetStreamAckFile, reverseProxies, directInitiator}

	ours     = []*contender{understudy}
	releases = []*contender{understudy, baseline}
	// Like the pair, these rivals store nothing.
	pairAndRivals = []*contender{understudy, baseline, bareRelay, coreNATS}
)

func jetStreamAs(name string, o broker.Options) *contender {
	return &contender{name, func(t *trial) *rig.System { return broker.StartJetStream(t, t.lan, o) }, broker.Windows}
}

func (t *trial) startGateway(r gateway.Release) *rig.System {
	o := t.scenario.gateway
	o.Release = r
	t.gateway = gateway.Start(t, t.lan, o)
	return &t.gateway.System
}
