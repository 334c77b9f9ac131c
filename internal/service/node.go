package service

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/core"
	"github.com/understudy-ha/understudy/internal/core/node"
	"github.com/understudy-ha/understudy/internal/core/relay"
	"github.com/understudy-ha/understudy/internal/core/trace"
	"github.com/understudy-ha/understudy/internal/loop"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/server"
	"github.com/understudy-ha/understudy/internal/web"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// NodeOptions configure RunNode.
type NodeOptions struct {
	Name      string
	Screen    relay.Screen
	Connector server.Handler // In place of the one for HTTP.
	Logger    zerolog.Logger
	HTTP      web.Options
}

// RunNode runs a node until ctx ends. A primary then hands over, if it can.
func RunNode(ctx context.Context, cfg *config.Config, opts NodeOptions) error {
	self, err := find("node", opts.Name, cfg.Nodes, func(n config.Node) string { return n.Name })
	if err != nil {
		return err
	}
	log := opts.Logger.With().Str("node", opts.Name).Logger()
	connection, err := connect(cfg, opts.Connector, log)
	if err != nil {
		return err
	}
	defer connection.close()
	l, err := loop.New(loop.Options{Config: cfg, Logger: log, Patient: true,
		Hear: []wire.Audience{wire.Control, wire.Requests, wire.Confirms},
		Send: []wire.Audience{wire.Control, wire.Forwards, wire.Responses, wire.Requests, wire.Confirms}}) // The last two only answer pings.
	if err != nil {
		return err
	}
	vigil, err := newVigil(self.WatchPort)
	if err != nil {
		// Most likely a second process under this name, which will be told so.
		log.Warn().Err(err).Msg("cannot listen on watch_port; if this node dies, its peer must wait for missed heartbeats")
	}
	defer vigil.close()

	n := &nodePart{loop: l, vigil: vigil, connection: connection, stopped: make(chan struct{}, 1)}
	n.Machine = node.New(l.Env, mono.Now(), node.Options{Name: opts.Name, Started: time.Now(), WatchPort: vigil.port,
		Relay: relay.Options{Screen: opts.Screen, Delay: connection != nil, Serial: connection != nil}})
	n.driven = connection.embed(l, n.Machine, true)
	n.Relay.Trace = new(trace.Log)
	s := newService(l, n.Member, n, log)
	s.http = opts.HTTP
	return s.run(ctx, n.farewell)
}

type nodePart struct {
	*node.Machine
	loop    *loop.Loop
	vigil   *vigil
	stopped chan struct{}

	connection *connection
	driven     core.Machine // The machine, or with a connector the one around it.
}

func (n *nodePart) Receive(now mono.Time, d *wire.Datagram) { n.driven.Receive(now, d) }

func (n *nodePart) Advance(now mono.Time) mono.Time {
	next := n.driven.Advance(now)
	// Responses repeat the confirms, so they are worth hearing only without those.
	n.loop.Overhear(!n.Primary(), n.connection != nil || !n.HearsUpstream())
	if w := n.Watch(); w != n.vigil.target {
		n.vigil.watch(w, func() {
			n.loop.Lock()
			n.PeerDied(w.Sender)
			n.loop.Unlock()
			n.loop.Kick()
		})
	}
	if n.Stopped() && len(n.stopped) == 0 {
		n.stopped <- struct{}{}
	}
	return next
}

func (n *nodePart) farewell() {
	n.loop.Lock()
	n.Stop()
	n.loop.Unlock()
	n.loop.Kick()
	failover := n.Config.Failover
	select {
	case <-n.stopped:
	case <-time.After(2 * time.Duration(failover.PrimaryMisses) * failover.Beat): // It is offline.
	}
}

func (n *nodePart) status(s *report.Member) {
	n.Status(s)
	s.Latency, s.Traffic, s.QueueLimit = n.Relay.Latency(), n.Relay.Traffic(mono.Now()), n.Config.Limits.QueueBytes
	s.Standby = s.Role == report.Backup && s.Upstream && !s.Drained && s.Following != nil
	n.connection.count(s.Counters)
	c := n.Relay.Counts()
	s.Counters["requests"], s.Counters["confirmed"] = c.Requests, c.Confirmed
	s.Counters["rejected"] = c.Rejected
	s.Counters["dropped_malformed"], s.Counters["streams_evicted"] = c.Malformed, c.Evicted
	countRepairs(s.Counters, "terminal_", c.Front)
	countRepairs(s.Counters, "upstream_", c.Back)
}

func countRepairs(counters map[string]uint64, hop string, s queues.Stats) {
	counters[hop+"resent"], counters[hop+"timeouts"], counters[hop+"gaps"] = s.Resent, s.Timeouts, s.Gaps
	counters[hop+"repeated"], counters[hop+"refused"] = s.Repeated, s.Refused
}

func (n *nodePart) command(op admin.Op) error {
	switch op {
	case admin.OpSwitchover:
		return n.Switchover()
	case admin.OpPromote:
		return n.Promote()
	default:
		return unknownCommand(op)
	}
}
