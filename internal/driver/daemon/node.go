package daemon

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/queues"
)

// NodeOptions configure RunNode.
type NodeOptions struct {
	Name      string
	Processor relay.Processor
	Connector workers.Handler // In place of the one for HTTP.
	Logger    zerolog.Logger
	HTTP      web.Options
}

// RunNode runs a node until ctx ends. A primary then hands over, if it can.
func RunNode(ctx context.Context, cfg *config.Config, opts NodeOptions) error {
	self, err := find("node", opts.Name, cfg.Nodes, func(n config.Node) string { return n.Name })
	if err != nil {
		return err
	}
	opts.Logger = opts.Logger.With().Str("node", opts.Name).Logger()
	if cfg.IsQuorum() {
		return runQuorumNode(ctx, cfg, self, opts)
	}
	return runPairNode(ctx, cfg, self, opts)
}

// A nodeBase is what the nodes of a pair and of a quorum have in common.
type nodeBase struct {
	loop    *loop.Loop
	relay   *relay.Relay
	stopped chan struct{}
}

func newNodeBase(l *loop.Loop, r *relay.Relay) nodeBase {
	r.Trace = new(trace.Log)
	return nodeBase{loop: l, relay: r, stopped: make(chan struct{}, 1)}
}

// farewell returns a function that calls stop and waits for noteStopped. The wait
// has a limit because a node that is offline stands still.
func (n *nodeBase) farewell(stop func(), beats int) func() {
	return func() {
		n.loop.Lock()
		stop()
		n.loop.Unlock()
		n.loop.Kick()
		select {
		case <-n.stopped:
		case <-time.After(time.Duration(beats) * n.loop.Env.Config.Failover.Beat):
		}
	}
}

func (n *nodeBase) noteStopped(stopped bool) {
	if stopped && len(n.stopped) == 0 {
		n.stopped <- struct{}{}
	}
}

// describeRelay adds the relay's figures, and returns its counts.
func (n *nodeBase) describeRelay(s *report.Member) relay.Counts {
	s.Latency, s.Traffic, s.QueueLimit = n.relay.Latency(), n.relay.Traffic(mono.Now()), n.loop.Env.Config.Limits.QueueBytes
	c := n.relay.Counts()
	s.Counters["requests"], s.Counters["confirmed"] = c.Requests, c.Confirmed
	s.Counters["rejected"] = c.Rejected
	s.Counters["dropped_malformed"], s.Counters["streams_evicted"] = c.Malformed, c.Evicted
	countRepairs(s.Counters, "terminal_", c.Front)
	return c
}

func countRepairs(counters map[string]uint64, hop string, s queues.Stats) {
	counters[hop+"resent"], counters[hop+"timeouts"], counters[hop+"gaps"] = s.Resent, s.Timeouts, s.Gaps
	counters[hop+"repeated"], counters[hop+"refused"] = s.Repeated, s.Refused
}

func (n *nodeBase) find(q report.Query) []report.Sighting {
	return n.relay.Find(q, mono.Now(), time.Now())
}
