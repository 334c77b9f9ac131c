// Package inproc runs a cluster inside a test's own process, on lo, for tests that
// need real sockets or files; others use understudytest. The test's package must use
// lan.Main, so that its multicast stays in a private namespace.
package inproc

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/node"
)

var clusters atomic.Uint32

// Config returns a cluster with fresh keys, and ports that no other here uses.
func Config(t testing.TB) *config.Config {
	lan.Require(t)
	port := uint16(7000 + 8*clusters.Add(1))
	at := func(addr string, offset uint16) netip.AddrPort {
		return netip.AddrPortFrom(netip.MustParseAddr(addr), port+offset)
	}
	dir := t.TempDir()
	cfg := &config.Config{
		Cluster: rand.Uint32(),
		Network: config.Network{Interface: "lo", MTU: 1500, SocketBuffer: 4 << 20,
			RequestGroup: at("239.192.0.1", 1), ConfirmGroup: at("239.192.0.2", 2),
			ResponseGroup: at("239.192.0.3", 3), ControlGroup: at("239.192.0.4", 4)},
		Upstream: config.Upstream{Address: at("127.0.0.1", 0), StreamTimeout: 30 * time.Second},
		Failover: config.Failover{Beat: 10 * time.Millisecond, PrimaryMisses: 5, BackupMisses: 20, GrantValidity: 50 * time.Millisecond},
		Limits:   config.Limits{Streams: 16384, QueueBytes: 256 << 20},
		Nodes:    []config.Node{{Name: "a", State: filepath.Join(dir, "a")}, {Name: "b", State: filepath.Join(dir, "b")}},
		Arbiters: []config.Arbiter{{Name: "x", Weight: 1, State: filepath.Join(dir, "x")}},
		Keys:     config.Keys{Data: filepath.Join(dir, "data.key"), Control: filepath.Join(dir, "control.key")},
	}
	for _, path := range []string{cfg.Keys.Data, cfg.Keys.Control} {
		if err := keyring.Create(path); err != nil {
			t.Fatal(err)
		}
	}
	return cfg
}

// QuorumConfig is Config for a quorum of three.
func QuorumConfig(t testing.TB) *config.Config {
	cfg := Config(t)
	at := cfg.Upstream.Address
	cfg.Quorum, cfg.Nodes, cfg.Arbiters = config.Quorum{Ack: config.AckDisk, BacklogBytes: 1 << 30}, nil, nil
	cfg.Network = config.Network{Interface: "lo", MTU: cfg.Network.MTU, SocketBuffer: cfg.Network.SocketBuffer}
	for _, name := range []string{"a", "b", "c"} {
		at = netip.AddrPortFrom(at.Addr(), at.Port()+2)
		cfg.Nodes = append(cfg.Nodes, config.Node{Name: name, Address: at, State: t.TempDir()})
	}
	return cfg
}

// Go runs a service until stop is called or the test ends. An error fails the test.
func Go(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Members runs the nodes and the arbiter, and returns how to stop each.
func Members(t testing.TB, cfg *config.Config) map[string]func() {
	stop := map[string]func(){}
	for _, n := range cfg.Nodes {
		stop[n.Name] = Go(t, func(ctx context.Context) error { return node.Run(ctx, cfg, node.Options{Name: n.Name}) })
	}
	for _, a := range cfg.Arbiters {
		stop[a.Name] = Go(t, func(ctx context.Context) error {
			return arbiter.Run(ctx, cfg, arbiter.Options{Name: a.Name})
		})
	}
	return stop
}
