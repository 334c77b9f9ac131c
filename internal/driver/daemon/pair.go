package daemon

import (
	"context"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

func runPairNode(ctx context.Context, cfg *config.Config, self config.Node, opts NodeOptions) error {
	log := opts.Logger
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
	watch, err := newPeerWatch(self.WatchPort)
	if err != nil {
		// Most likely a second process under this name, which will be told so.
		log.Warn().Err(err).Msg("cannot listen on watch_port; if this node dies, its peer must wait for missed heartbeats")
	}
	defer watch.close()

	var policy relay.Policy = relay.ForUpstream{}
	if connection != nil {
		policy = relay.ForConnector{}
	}
	n := &pairPart{peerWatch: watch, connection: connection}
	n.Machine = pair.New(l.Env, mono.Now(), pair.Options{Name: opts.Name, Started: time.Now(), WatchPort: watch.port,
		Relay: relay.Options{Processor: opts.Processor, Policy: policy}})
	n.driven = connection.embed(l, n.Machine, true)
	n.nodeBase = newNodeBase(l, n.Relay)
	s := newService(l, n.Member, n, log)
	s.http = opts.HTTP
	return s.run(ctx, n.farewell(n.Stop, 2*cfg.Failover.PrimaryMisses))
}

type pairPart struct {
	*pair.Machine
	nodeBase
	peerWatch *peerWatch

	connection *connection
	driven     machine.Machine // The machine, or with a connector the one around it.
}

func (n *pairPart) Receive(now mono.Time, d *wire.Datagram) { n.driven.Receive(now, d) }

func (n *pairPart) Advance(now mono.Time) mono.Time {
	next := n.driven.Advance(now)
	// Responses repeat the confirms, so they are worth hearing only without those.
	n.loop.Overhear(!n.Primary(), n.connection != nil || !n.HearsUpstream())
	if w := n.Watch(); w != n.peerWatch.target {
		n.peerWatch.watch(w, func() {
			n.loop.Lock()
			n.PeerDied(w.Sender)
			n.loop.Unlock()
			n.loop.Kick()
		})
	}
	n.noteStopped(n.Stopped())
	return next
}

func (n *pairPart) status(s *report.Member) {
	n.Status(s)
	s.Standby = s.Role == report.Backup && s.Upstream && !s.Drained && s.Following != nil
	n.connection.count(s.Counters)
	countRepairs(s.Counters, "upstream_", n.describeRelay(s).Back)
}

func (n *pairPart) command(r *admin.Request) error {
	switch r.Op {
	case admin.OpSwitchover:
		return n.Switchover()
	case admin.OpPromote:
		return n.Promote()
	default:
		return unknownCommand(r.Op)
	}
}
