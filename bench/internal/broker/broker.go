// Package broker is NATS doing Understudy's job. Core NATS stands beside the pair,
// since it stores nothing. JetStream stands beside the quorum: a terminal publishes
// with a message id to a stream of three replicas, and an upstream consumes it and
// replies.
//
// It is tuned in its favour: the stream and the consumer are led by the server
// that both clients use, publishing is asynchronous, one acknowledgement covers
// many messages, replies are not stored, nothing is encrypted, and its garbage
// collector trades memory for speed.
package broker

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	clientPort = 4222
	routePort  = 6222
	leader     = "n0"
	replicas   = 3
	gcPercent  = 400

	streamName     = "REQUESTS"
	consumerName   = "upstream"
	requestSubject = "q"
	replySubject   = "r"

	// The stream drops its oldest messages past streamBytes, which must stay
	// well above windowBytes, the most in flight.
	streamBytes = 32 << 20
	windowBytes = 8 << 20
)

// Options select JetStream's job.
type Options struct {
	// AckOnly ends a request at the stream's acknowledgement, with no upstream.
	AckOnly bool
	// File stores the stream on disk with JetStream's default, periodic, fsync.
	File bool
}

// access is what a client is told.
type access struct {
	Options
	URLs []string // The leader's comes first.
	Plan load.Plan
}

// StartJetStream runs three servers on the LAN, and the upstream if the job has one.
func StartJetStream(t lan.T, l *lan.LAN, o Options) *rig.System {
	var hosts []*lan.Host
	var peers []netip.Addr
	a := access{Options: o}
	for i := range replicas {
		h := l.Host(fmt.Sprint("n", i))
		hosts, peers = append(hosts, h), append(peers, h.Addr)
		a.URLs = append(a.URLs, clientURL(h.Addr))
	}
	var servers []*lan.Process
	for _, h := range hosts {
		servers = append(servers, serverRole.Start(t, h, member{h.Name, h.Addr, peers, t.TempDir()}))
	}
	s := &rig.System{
		Servers: map[rig.Part][]*lan.Process{rig.Primary: servers[:1], rig.Backup: servers[1:]},
		Terminal: func(p load.Plan) []string {
			return terminalRole.Command(t, access{o, a.URLs, p})
		},
	}
	upstream := l.Host("upstream")
	setupRole.Start(t, upstream, a).Wait(rig.Patience)
	if !o.AckOnly {
		s.Servers[rig.Upstream] = []*lan.Process{upstreamRole.Start(t, upstream, a)}
	}
	return s
}

func clientURL(addr netip.Addr) string {
	return "nats://" + netip.AddrPortFrom(addr, clientPort).String()
}

// Windows returns the windows worth trying for a message size.
func Windows(size int) []int {
	most := min(8192, windowBytes/size)
	return slices.Compact([]int{max(1, most/64), max(1, most/16), most / 4, most})
}

func tuneRuntime() {
	rig.ShareCores()
	debug.SetGCPercent(gcPercent)
}

type member struct {
	Name  string
	Addr  netip.Addr
	Peers []netip.Addr // A server of core NATS has none.
	Dir   string
}

var serverRole = rig.NewRole("nats-server", func(m member) error {
	tuneRuntime()
	o := &server.Options{
		ServerName: m.Name, Host: m.Addr.String(), Port: clientPort, MaxPayload: 2 << 20,
		NoSigs: true,
	}
	if len(m.Peers) > 0 {
		o.JetStream, o.StoreDir = true, m.Dir
		o.Cluster = server.ClusterOpts{Name: "bench", Host: m.Addr.String(), Port: routePort}
	}
	for _, peer := range m.Peers {
		o.Routes = append(o.Routes, &url.URL{Scheme: "nats", Host: netip.AddrPortFrom(peer, routePort).String()})
	}
	s, err := server.NewServer(o)
	if err != nil {
		return err
	}
	s.Start()
	if !s.ReadyForConnections(10 * time.Second) {
		return errors.New("the server did not start")
	}
	rig.Ready()
	s.WaitForShutdown()
	return errors.New("the server shut down")
})
