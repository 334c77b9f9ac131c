// Package understudytest runs a whole cluster inside a test, in memory. It needs no
// root, files, sockets or multicast, and starts in milliseconds.
//
// The nodes, the upstream and the terminals are the real ones; only the network and
// the disks are stand-ins. So a test shows what a handler, a Processor, a connector
// or a terminal does through a failover, but says nothing of its speed.
//
// Roles change only when a test asks: if one member stalls, as on a busy computer or
// at a breakpoint, the others wait for it.
package understudytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/test/memnet"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/service"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// patience bounds every wait. Only a cluster that is stuck takes so long.
const patience = 30 * time.Second

// Options configure [Start]. With none, the cluster is a pair whose upstream replies
// to each request with its body. Set at most one of Handler, Upstream, Connector and Service.
type Options struct {
	// Handler serves the requests in the upstream.
	Handler upstream.Handler
	// Journal gives that upstream a journal, so that its streams survive a restart.
	Journal bool
	// Upstream is a whole upstream program, which must pass cfg to [upstream.Run] and
	// return when ctx ends. It is called again for each restart. If it names a State
	// directory, that is kept in memory too.
	Upstream func(ctx context.Context, cfg *config.Config) error
	// Connector serves the requests in the nodes, with no upstream. See [node.Options].
	Connector upstream.Handler
	// Pipeline gives the Connector a stream's next request without waiting for the last one's answer.
	Pipeline bool
	// Service returns a new copy of a replicated service, and makes the cluster a quorum. One
	// node keeps replacing its copy with one restored from a snapshot, and the test fails
	// if the nodes' replies, events or timers differ. So it catches a service that is not
	// deterministic, or whose snapshots lack something.
	Service func() service.Service

	// Processor checks each request in the nodes.
	Processor node.Processor
	// Quorum makes the cluster a quorum of three nodes, not a pair.
	Quorum bool
	// Configure may change the configuration before anything starts, such as its
	// limits. If it sets Upstream.URL, the nodes call that server and no upstream runs.
	Configure func(*config.Config)
	// Logger is given to the members, the upstream and the terminals from [Cluster.Dial].
	Logger zerolog.Logger
}

// A Cluster is a running cluster. Its methods fail the test if they cannot do what
// they say, so call them from the test's goroutine, as with [testing.T.Fatal].
type Cluster struct {
	t    testing.TB
	opts Options
	cfg  *config.Config
	site *site

	outside  *process // Terminals and the operator run here.
	operator *admin.Client
	members  map[string]*process
	upstream *process // It is nil while none runs.
	clients  []*terminal.Client
	closing  sync.Once

	snapshotFailure atomic.Pointer[error]
}

// Start returns a cluster that is ready for requests, and closes it when the test
// ends. Outside a test, t may be nil: failures then panic, and the caller must Close.
func Start(t testing.TB, opts Options) *Cluster {
	c := &Cluster{t: t, opts: opts, members: map[string]*process{}}
	if t != nil {
		t.Helper()
		t.Cleanup(c.Close)
	}
	if err := c.start(); err != nil {
		c.closing.Do(func() { _ = c.close() }) // It would only repeat the cause.
		c.check("start", err)
	}
	return c
}

func (c *Cluster) start() (err error) {
	c.cfg, err = configure(&c.opts)
	if err != nil {
		return err
	}
	c.site = newSite(c.cfg)
	c.outside = c.site.newProcess("the terminals", false)
	c.operator, err = admin.Dial(c.outside.cfg)
	if err != nil {
		return err
	}
	if c.cfg.Upstream.IsProcess() {
		c.startUpstream()
	}
	for _, a := range c.cfg.Arbiters {
		c.startMember(a.Name, func(ctx context.Context, cfg *config.Config, ready func()) error {
			return arbiter.Run(ctx, cfg, arbiter.Options{Name: a.Name, Logger: c.opts.Logger, Ready: ready})
		})
	}
	for _, n := range c.cfg.Nodes {
		c.startNode(n.Name)
	}
	_, err = c.settle()
	return err
}

func isSet(h upstream.Handler) bool { return workers.Handler(h).Valid() }

func configure(opts *Options) (*config.Config, error) {
	at := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(memnet.Addr, port) }
	group := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.MustParseAddr("239.192.0.1"), port) }
	cfg := &config.Config{
		Cluster:  1 + rand.Uint32N(1<<31),
		Network:  config.Network{Interface: "memory"},
		Upstream: config.Upstream{Address: at(7400)},
		// The upstream does not stall with the members, so it gets many beats to answer them.
		Failover: config.Failover{Beat: 2 * time.Millisecond, BackupMisses: 250},
	}
	cfg.Upstream.Service = opts.Service != nil
	if opts.Quorum || cfg.Upstream.Service {
		cfg.Nodes = []config.Node{{Name: "a", Address: at(7420)}, {Name: "b", Address: at(7422)}, {Name: "c", Address: at(7424)}}
	} else {
		cfg.Nodes, cfg.Arbiters = []config.Node{{Name: "a"}, {Name: "b"}}, []config.Arbiter{{Name: "x"}}
		n := &cfg.Network
		n.RequestGroup, n.ConfirmGroup, n.ResponseGroup, n.ControlGroup = group(7401), group(7402), group(7403), group(7404)
	}
	if isSet(opts.Connector) {
		cfg.Upstream.URL = &url.URL{Scheme: "memory", Host: "connector"}
	}
	if opts.Configure != nil {
		opts.Configure(cfg)
	}
	switch ownUpstream := isSet(opts.Handler) || opts.Journal; {
	case !cfg.Upstream.IsProcess() && (ownUpstream || opts.Upstream != nil):
		return nil, errors.New("with a connector or a service no upstream runs: leave out Handler, Journal and Upstream")
	case !cfg.Upstream.IsProcess():
		cfg.Upstream.Address = netip.AddrPort{}
	case ownUpstream && opts.Upstream != nil:
		return nil, errors.New("Options.Upstream chooses its own handler and journal: leave out Handler and Journal")
	}
	return cfg.Complete()
}

func (c *Cluster) startNode(name string) {
	c.startMember(name, func(ctx context.Context, cfg *config.Config, ready func()) error {
		return node.Run(ctx, cfg, node.Options{Name: name, Processor: c.opts.Processor, Connector: c.opts.Connector, Pipeline: c.opts.Pipeline,
			Service: c.newService(name), Logger: c.opts.Logger, Ready: ready})
	})
}

// startMember returns once the member can be asked for its status, or has failed.
func (c *Cluster) startMember(name string, run func(ctx context.Context, cfg *config.Config, ready func()) error) {
	p, ready := c.site.newProcess(name, true), make(chan struct{})
	c.members[name] = p
	p.start(func(ctx context.Context) error { return run(ctx, p.cfg, func() { close(ready) }) })
	select {
	case <-ready:
	case <-p.ended:
	}
}

func (c *Cluster) startUpstream() {
	run := c.opts.Upstream
	if run == nil {
		opts := upstream.Options{Handler: c.opts.Handler, Logger: c.opts.Logger}
		if !isSet(opts.Handler) {
			opts.Handler = upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) { r.Reply(d.Body) })
		}
		if c.opts.Journal {
			opts.State = "upstream"
		}
		run = func(ctx context.Context, cfg *config.Config) error { return upstream.Run(ctx, cfg, opts) }
	}
	p := c.site.newProcess("the upstream", false)
	c.upstream = p
	p.start(func(ctx context.Context) error { return run(ctx, p.cfg) })
}

// Config returns a configuration with which [terminal.Dial] joins this cluster, for
// code that dials by itself. It works only in this process, until the cluster closes.
func (c *Cluster) Config() *config.Config {
	cfg := *c.outside.cfg
	return &cfg
}

// Dial returns a terminal of the given name, which is closed with the cluster.
func (c *Cluster) Dial(name string) *terminal.Client {
	if c.t != nil {
		c.t.Helper()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client, err := terminal.Dial(ctx, c.Config(), terminal.Options{Name: name, Logger: c.opts.Logger})
	c.check("dial", err)
	c.clients = append(c.clients, client)
	return client
}

// Close kills every process, cancels the handlers' context and waits for their calls
// to return. It may be called more than once.
func (c *Cluster) Close() {
	if c.t != nil {
		c.t.Helper()
	}
	var err error
	c.closing.Do(func() { err = cmp.Or(c.compareServices(), c.close()) })
	c.check("close", err)
}

func (c *Cluster) close() (err error) {
	if c.site == nil {
		return nil
	}
	var wg sync.WaitGroup
	for _, client := range c.clients {
		wg.Go(func() { _ = client.Close() }) // It cannot fail.
	}
	wg.Wait()
	if c.operator != nil {
		_ = c.operator.Close() // It cannot fail.
	}
	err = c.failure()
	// All are cut off before any is awaited, or a backup would take over meanwhile.
	for _, p := range c.processes() {
		p.kill()
	}
	for _, p := range c.processes() {
		err = errors.Join(err, p.await())
	}
	return err
}

func (c *Cluster) processes() []*process {
	all := append(slices.Collect(maps.Values(c.members)), c.outside)
	if c.upstream != nil {
		all = append(all, c.upstream)
	}
	return all
}

// failure returns why any process has ended by itself.
func (c *Cluster) failure() (err error) {
	for _, p := range c.processes() {
		err = errors.Join(err, p.failure())
	}
	if failure := c.snapshotFailure.Load(); failure != nil {
		return *failure
	}
	return explain(err)
}

func (c *Cluster) check(doing string, err error) {
	if err == nil {
		return
	}
	err = fmt.Errorf("understudytest: %s: %w", doing, err)
	if c.t == nil {
		panic(err)
	}
	c.t.Helper()
	c.t.Fatal(err)
}
