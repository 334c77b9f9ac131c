// Package terminal sends requests through an Understudy gateway.
//
// Every request that is sent runs at most once, and ends in one outcome that is
// never wrong: replied, rejected (it did not run) or unknown (it may have run).
// Loss and failovers are repaired underneath, and show only as delay.
//
// [Client.Call] is for independent requests from any goroutine. A [Stream] keeps
// its requests in order, pipelines them, and carries events.
package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// These limits are the same in every cluster.
const (
	MaxBody   = 1 << 20 // MaxBody is the most bytes in a request or reply.
	MaxKey    = 255     // MaxKey is the most bytes in a request's key or a stream's name.
	MaxWindow = 16384   // MaxWindow is the most requests in flight on a stream.
)

const (
	defaultWindow = 4096
	dialTimeout   = 3 * time.Second
	closeTimeout  = 250 * time.Millisecond
)

// Options configure [Dial]. All are optional.
type Options struct {
	// Name is how handlers, settings and metrics know this terminal: up to 64
	// bytes of printable text. A terminal with an issued key has the name in that key,
	// and can take no other. With the data key, the default is the host's name.
	Name string
	// Window bounds the requests in flight on each stream. The default is 4096.
	Window int
	Logger zerolog.Logger
}

// A Client is one terminal. It is safe for concurrent use.
type Client struct {
	loop   *loop.Loop
	name   string
	window int
	stop   context.CancelFunc
	done   sync.WaitGroup

	// The loop's lock guards these.
	machine   *sender.Machine
	streams   map[*Stream]struct{}
	idle      []*caller // The next to be used is last.
	abandoned []*caller // Their callers have given up. The oldest is first.
	watched   int       // So many streams have a watcher.
	closed    bool
}

// Dial joins the cluster and waits until a primary and the upstream answer: for
// three seconds, unless ctx has a deadline. Its error says what did not answer.
// A quorum answers for its upstream, which may be away.
func Dial(ctx context.Context, cfg *config.Config, opts Options) (*Client, error) {
	cfg, err := cfg.Complete()
	if err != nil {
		return nil, err
	}
	if opts.Name != "" {
		if err := wire.CheckName(opts.Name); err != nil {
			return nil, err
		}
	}
	if opts.Window < 0 || opts.Window > MaxWindow {
		return nil, fmt.Errorf("a window of %d is out of range: use 1 to %d", opts.Window, MaxWindow)
	}
	l, err := host.Of(cfg).NewLoop(loop.Options{Config: cfg, Logger: opts.Logger, Terminal: opts.name,
		Hear: []wire.Audience{wire.Responses}, Send: []wire.Audience{wire.Requests}})
	if err != nil {
		return nil, err
	}
	name := l.Env.Terminal.Name
	c := &Client{loop: l, name: name, window: cmp.Or(opts.Window, defaultWindow), machine: sender.New(l.Env, route.NewFinder(cfg)), streams: map[*Stream]struct{}{}}
	var life context.Context
	life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.done.Go(func() { l.Run(life, l.Present(wire.PartyTerminal, name, c.machine)) })
	c.done.Go(func() { c.closeIdle(life) })

	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, dialTimeout)
		defer cancel()
	}
	// A stream that opens proves the whole path. The first Call or Open uses it.
	first, err := c.open(ctx, "", false)
	if errors.Is(err, context.DeadlineExceeded) {
		err = timeoutError{cmp.Or(c.Reachable(), errors.New("the upstream answers, but opened no stream in time"))}
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	c.putCaller(&caller{Stream: first})
	return c, nil
}

// name settles the terminal's name, given that in its issued key, if it has one.
func (o Options) name(issued string) (string, error) {
	if issued != "" && o.Name != "" && o.Name != issued {
		return "", fmt.Errorf("keys.terminal was issued for %q, so this terminal cannot be %q: leave the name out, or use a key issued for it", issued, o.Name)
	}
	if name := cmp.Or(issued, o.Name); name != "" {
		return name, nil
	}
	host, err := os.Hostname()
	return host[:min(len(host), wire.MaxName)], err
}

// Name returns the terminal's name.
func (c *Client) Name() string { return c.name }

// Reachable returns nil if a primary has been heard within the last second and
// the upstream answers it, and otherwise says what is missing.
func (c *Client) Reachable() error {
	if err := c.loop.Offline(); err != nil {
		return err
	}
	c.loop.Lock()
	primary, upstream := c.machine.Reach(mono.Now())
	defer c.loop.Unlock()
	if upstream {
		return nil
	}
	cfg, stats := c.loop.Env.Config, c.loop.Stats()
	switch {
	case primary:
		return fmt.Errorf("the primary answers, but cannot reach the upstream at %s", cfg.Upstream)
	case stats.Drops[seal.OtherVersion] > 0:
		return fmt.Errorf("cannot reach a primary: the cluster speaks another version of the wire than this program's %d; run one release on every host", wire.Version)
	case stats.Drops[seal.UnknownKey] > 0 && c.loop.Env.Terminal.Issued():
		return fmt.Errorf("cannot reach a primary: keys.terminal (%s) comes from another data key than the cluster's; issue it again", cfg.Keys.Terminal)
	case stats.Drops[seal.UnknownKey] > 0:
		return fmt.Errorf("cannot reach a primary: the cluster's datagrams are sealed with another key than keys.data (%s)", cfg.Keys.Data)
	case cfg.IsQuorum():
		return fmt.Errorf("cannot reach a primary: none of %v answers as one through %s; check that a majority of the nodes runs",
			cfg.NodeHosts(), stats.Interface)
	}
	return fmt.Errorf("cannot reach a primary: no node answers on %s through %s; check that the cluster runs and that multicast passes",
		cfg.Network.RequestGroup, stats.Interface)
}

// Close closes every stream and leaves the cluster. Requests in flight may or
// may not run.
func (c *Client) Close() error {
	c.loop.Lock()
	c.closed = true
	for s := range c.streams {
		s.close()
	}
	c.loop.Unlock()
	// Telling the upstream is a courtesy: it would let the streams expire.
	for deadline := time.Now().Add(closeTimeout); c.closing() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	c.stop()
	c.done.Wait()
	return nil
}

func (c *Client) closing() bool {
	c.loop.Lock()
	defer c.loop.Unlock()
	return c.machine.Closing()
}
