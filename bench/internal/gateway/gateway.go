// Package gateway is Understudy as a contender: the real binary for the nodes,
// the arbiter and the upstream, and a load process on the terminal library.
package gateway

import (
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/orders"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/upstream"
)

// Options are the departures from default settings.
type Options struct {
	Settings map[string]string // They are as in [lan.ClusterOptions].
	// With Workers, the upstream is a blocking handler that takes Delay.
	Workers int
	Delay   time.Duration
	// HTTP puts the proxy in front, and an HTTP server behind the connector.
	HTTP bool
	// FIX makes the requests orders, and the upstream a QuickFIX/C++ acceptor.
	FIX bool
	// Quorum, if set, makes it three nodes with this quorum.ack.
	Quorum config.Ack
	// Service makes that quorum's nodes echo each request themselves.
	Service bool
	// HandOver ends a request once the quorum has accepted it.
	HandOver bool
	Release  Release
}

// A Gateway is a running cluster.
type Gateway struct {
	rig.System
	*lan.Cluster
	Venue           *orders.Venue // It is nil unless the requests are orders.
	Primary, Backup *lan.Member
	Epoch           uint64
}

// Start runs a cluster on the LAN.
func Start(t lan.T, l *lan.LAN, o Options) *Gateway {
	cluster := lan.ClusterOptions{Settings: o.Settings, HTTP: o.HTTP, FIX: o.FIX, Binary: o.Release.Binary}
	if o.Quorum != "" {
		cluster.Quorum, cluster.Settings = 3, map[string]string{"quorum.ack": strconv.Quote(string(o.Quorum))}
		maps.Copy(cluster.Settings, o.Settings)
	}
	if o.Service {
		cluster.Service = echoNode.Command(t, struct{}{})
	}
	g := &Gateway{Cluster: lan.NewCluster(l, cluster)}
	g.Terminal = func(p load.Plan) []string {
		return terminalRole.In(o.Release.Bench).Command(t, terminalArgs{g.Config, p, o.HandOver})
	}
	if o.Workers > 0 {
		g.Upstream.Command = slowUpstream.In(o.Release.Bench).Command(t, slowArgs{g.Config, o.Workers, o.Delay})
	}
	if o.FIX {
		g.Venue = orders.StartVenue(t, g.Upstream.Host, g.UpstreamAddress().Port())
		g.Upstream.Process = g.Venue.Process
	}
	for _, m := range g.Members() {
		m.Start()
	}
	if o.HTTP {
		g.startHTTP(t)
	} else {
		g.Settle()
	}
	return g
}

// Settle waits until the cluster is healthy, and notes who has which role.
func (g *Gateway) Settle() {
	status := g.AwaitHealth(report.OK)
	g.Primary, g.Backup = g.RolesIn(status)
	g.Epoch = status.Epoch
	g.Servers = map[rig.Part][]*lan.Process{rig.Primary: {g.Primary.Process}}
	if g.Upstream.Process != nil {
		g.Servers[rig.Upstream] = []*lan.Process{g.Upstream.Process}
	}
	for _, n := range g.Nodes {
		if n != g.Primary {
			g.Servers[rig.Backup] = append(g.Servers[rig.Backup], n.Process)
		}
	}
	for _, a := range g.Arbiters {
		g.Servers[rig.Arbiter] = append(g.Servers[rig.Arbiter], a.Process)
	}
}

// Journal restarts the upstream with its journal in dir.
func (g *Gateway) Journal(dir string) {
	g.Upstream.Kill()
	g.Upstream.Command = append(g.Upstream.Command, "--state", dir)
	g.Upstream.Start()
	g.Settle()
}

type slowArgs struct {
	Config  string
	Workers int
	Delay   time.Duration
}

var slowUpstream = rig.NewRole("understudy-slow-upstream", func(a slowArgs) error {
	cfg, err := config.Load(a.Config)
	if err != nil {
		return err
	}
	handler := upstream.Blocking(a.Workers, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		time.Sleep(a.Delay)
		return append(buf[:0], d.Body...), nil
	})
	return upstream.Run(context.Background(), cfg, upstream.Options{Handler: handler})
})
