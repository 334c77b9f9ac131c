// Package upstream is the server end of an Understudy gateway. Its handler sees
// each request of a stream once, in order and with no gap, whatever happens to
// the nodes and the network in between.
package upstream

import (
	"context"
	"errors"
	"sync"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	core "github.com/understudy-ha/understudy/internal/core/upstream"
	"github.com/understudy-ha/understudy/internal/loop"
	"github.com/understudy-ha/understudy/internal/server"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Options configure [Run]. Only Handler is required.
type Options struct {
	Handler Handler
	// Flush is called after each burst of deliveries, on the goroutine that made
	// them. An [Async] handler can gather work, and here write it out and answer.
	Flush func()
	// OnClose is called once for each stream that has carried a request, after its
	// last was answered, when its terminal has closed it or has been silent for
	// upstream.stream_timeout. One goroutine makes all the calls.
	OnClose func(s Stream, expired bool)
	// Ready is called once the keys are loaded and the sockets open or awaited.
	Ready  func()
	Logger zerolog.Logger
}

// Run serves at the file's upstream.address until ctx ends. It then waits for
// the handler calls that are running, sends their answers, and returns nil.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	handler := server.Handler(opts.Handler)
	if !handler.Valid() {
		return errors.New("upstream: Options.Handler is missing: make one with Blocking or Async")
	}
	l, err := loop.New(loop.Options{Config: cfg, Logger: opts.Logger, Patient: true,
		Hear: []wire.Audience{wire.Forwards}, Send: []wire.Audience{wire.Confirms}})
	if err != nil {
		return err
	}
	serverOpts := server.Options{Handler: handler, Flush: opts.Flush, Logger: opts.Logger}
	if opts.OnClose != nil {
		serverOpts.OnEnd = func(s *server.Server, stream *core.Stream) {
			opts.OnClose(Stream{s, stream}, stream.Ending() == core.Expired)
		}
	}
	s := server.New(l, core.New(l.Env, core.Options{Serial: handler.Serial()}), serverOpts)

	// The loop outlives the handlers, to send what they answer.
	loopCtx, stopLoop := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() { l.Run(loopCtx, s) })
	if opts.Ready != nil {
		opts.Ready()
	}
	s.Run(ctx)
	l.Flush()
	stopLoop()
	wg.Wait()
	return nil
}
