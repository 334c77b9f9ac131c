// Package node runs one node of a gateway. The primary forwards requests to the
// upstream and returns their outcomes. A pair's backup overhears both, and so can
// take over without ever having been sent a copy. A quorum's nodes share a log.
//
// A program that is a node and nothing else calls [Main]. A larger one calls [Run].
package node

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/service"
	"github.com/understudy-ha/understudy/upstream"
)

// Options configure [Run] and [Main].
type Options struct {
	Name      string    // It names one of the file's nodes.
	Processor Processor // Nil passes every request.
	// Service runs the requests on every node of a quorum, in place of an upstream. The file
	// must have upstream.service. Pass it in its first state: the node restores it.
	Service service.Service
	// Connector calls the server at the file's upstream.url, in place of the
	// built-in one for HTTP. Only the primary calls it, for one request of a stream
	// at a time, and cancels its context a minute after losing the role or beginning to
	// stop. The handler must return then, since the next primary may be waiting for it.
	//
	// A request that may have been sent comes again, to either node, only if the file has
	// connector.deduplicates. Then pass its Key (or else its stream's id and its Seq) to
	// the server. At most one delivery lacks Redelivered, and with two primaries that need
	// not be the first.
	//
	// Replies and errors are kept under a request's idempotency key. Return upstream.Reject
	// if the request surely did not run, which frees the key; with connector.deduplicates,
	// any error does. In a pair the other node may yet run the request, so
	// the terminal learns of a rejection as an unknown outcome; reject in the Processor.
	Connector upstream.Handler
	// Pipeline gives the Connector a stream's next request without waiting for the last
	// one's answer. A halt then stops only the requests that it has not yet been given.
	Pipeline bool
	Logger   zerolog.Logger

	// Ready is called once, on Run's goroutine, when the keys and the state are loaded
	// and the sockets are open or awaited. It does not wait for a role.
	Ready func()
	// OnRole is told [Backup] at the start, then each change of role, and [Stopped]
	// before Run returns. The calls come one at a time and in order, and a slow one does
	// not hold up the node; if 64 are waiting, the oldest is skipped. Two nodes can be
	// primary for a while, so let whatever it drives obey the higher epoch.
	OnRole func(RoleChange)
	// Metrics is given the node's metrics for as long as it runs. They are those of
	// "understudy node", without the ones for Go and the process.
	Metrics prometheus.Registerer
}

// Main is the whole of a node program, and exits. Like "understudy node", it takes
// flags and signals, serves the dashboard and reports to systemd. The flags set
// Name and Logger.
func Main(opts Options) {
	flags.Main(flags.NodeCommand(func(ctx context.Context, cfg *config.Config, name string, log zerolog.Logger) error {
		opts.Name, opts.Logger = name, log
		return Run(ctx, cfg, opts)
	}))
}

// Run runs a node until ctx ends. A primary then hands its role to another node,
// if one is ready, and Run returns nil. Signals, HTTP and systemd are left to the
// caller. The node notices changed key files by itself.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	cfg, err := cfg.Complete()
	if err != nil {
		return err
	}
	i, err := daemon.Node.Find(cfg, opts.Name)
	if err != nil {
		return err
	}
	opts.Logger = opts.Logger.With().Str("node", opts.Name).Logger()
	s := &shell{cfg: cfg, self: cfg.Nodes[i], opts: opts, host: host.Of(cfg)}
	if err := checkService(s); err != nil {
		return daemon.Permanent{Err: err}
	}
	if cfg.IsQuorum() {
		return runQuorum(ctx, s)
	}
	return runPair(ctx, s)
}
