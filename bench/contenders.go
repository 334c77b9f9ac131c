package main

import (
	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/jetstream"
	"github.com/understudy-ha/understudy/bench/internal/relay"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/web"
)

type contender struct {
	name  string
	start func(*trial) *rig.System
	// windows lists those to try for a body size; the best is used. It is nil
	// for a contender that brings its own flow control.
	windows func(size int) []int
}

func (c *contender) String() string { return c.name }

var (
	understudy = &contender{name: "understudy", start: func(t *trial) *rig.System {
		t.gateway = gateway.Start(t, t.lan, t.scenario.gateway)
		return &t.gateway.System
	}}
	// pair stands beside a scenario's quorum.
	pair = &contender{name: "pair", start: func(t *trial) *rig.System {
		t.gateway = gateway.Start(t, t.lan, gateway.Options{})
		return &t.gateway.System
	}}
	bareRelay = &contender{"relay", func(t *trial) *rig.System { return relay.Start(t, t.lan) }, relay.Windows}

	reverseProxies = &contender{name: "reverse-proxies", start: func(t *trial) *rig.System { return web.StartChain(t, t.lan) }}

	jetStream        = jetStreamAs("jetstream", jetstream.Options{})
	jetStreamAck     = jetStreamAs("jetstream-ack", jetstream.Options{AckOnly: true})
	jetStreamAckFile = jetStreamAs("jetstream-ack-file", jetstream.Options{AckOnly: true, File: true})

	contenders = []*contender{understudy, bareRelay, jetStream, jetStreamAck, jetStreamAckFile, pair, reverseProxies}

	ours     = []*contender{understudy}
	allThree = []*contender{understudy, bareRelay, jetStream}
)

func jetStreamAs(name string, o jetstream.Options) *contender {
	return &contender{name, func(t *trial) *rig.System { return jetstream.Start(t, t.lan, o) }, jetstream.Windows}
}
