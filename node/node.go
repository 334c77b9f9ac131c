// Package node runs one node of a gateway. The primary forwards requests to the
// upstream and returns their outcomes. The backup overhears both, and so can take
// over without ever having been sent a copy.
package node

import (
	"context"
	"os"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/upstream"
)

// Options configure [Run] and [Main].
type Options struct {
	Name      string    // One of the file's nodes.
	Processor Processor // Nil passes every request.
	// Connector calls the server at the file's upstream.url, in place of the
	// built-in one for HTTP. Only the primary calls it, for one request of a stream
	// at a time, and cancels its context on losing the role. A request may come
	// again, to either node, so pass its Key (or else its stream's id and its Seq)
	// to a server that deduplicates. Since the other node may yet run the request,
	// the terminal learns of a rejection as an unknown outcome; reject in the Processor.
	Connector upstream.Handler
	Logger    zerolog.Logger
}

func (o Options) service(name string, log zerolog.Logger) daemon.NodeOptions {
	return daemon.NodeOptions{Name: name, Processor: o.Processor.adapt(log), Connector: workers.Handler(o.Connector), Logger: log}
}

// Main is the whole of a node program: it takes the flags and signals of
// "understudy node", and exits. The flags set Name and Logger.
func Main(opts Options) { os.Exit(cli.NodeMain(os.Args[1:], opts.service)) }

// Run runs a node until ctx ends. A primary then hands its role to the backup,
// if that is ready, and Run returns nil.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	return daemon.RunNode(ctx, cfg, opts.service(opts.Name, opts.Logger))
}
