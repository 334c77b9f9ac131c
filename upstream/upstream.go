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
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Options configure [Run]. Only Handler is required.
type Options struct {
	Handler Handler
	// State is a directory for the journal, with which streams survive a restart
	// and may have names. A request that may have started before a crash, but has no
	// outcome, is then delivered again as Redelivered. Without it, a restart ends
	// every stream, and the requests in flight as unknown.
	//
	// The nodes remember the journal. If it is lost or replaced, named streams and
	// idempotency keys are refused until an operator runs `understudy accept`.
	State string
	// OnRestore is called before any delivery, for each stream in the journal that has
	// an outcome or an event, and is open or has a name. [Stream.Closed] tells which,
	// and [Stream.Pushed] how many of its events the journal holds.
	OnRestore func(Stream)
	// Flush is called after each burst of deliveries, on the goroutine that made
	// them. An [Async] handler can gather work, and here write it out and answer.
	Flush func()
	// OnClose is called once for each stream that has carried a request, after its
	// last was answered, when its terminal has closed it, has been silent for
	// upstream.stream_timeout, or has lost its name to another. The calls come one at
	// a time. A crash can lose one: take a stream that OnRestore does not bring as closed.
	// If it brings a named one whose call may have been lost, the call follows, before
	// any delivery.
	//
	// A terminal's calls and proxy requests share a pool of streams, which shrinks when
	// it is idle. They bring one OnClose, when the last such stream of that terminal's
	// name ends, so keep track of what calls have done by [Stream.Terminal].
	// [Stream.CarriesCalls] tells that close from those of the terminal's other streams.
	OnClose func(s Stream, expired bool)
	// Monitor, if set, shows the health and the metrics while Run runs.
	Monitor *Monitor
	// Ready is called once the keys are loaded and the sockets open or awaited.
	Ready  func()
	Logger zerolog.Logger
}

// Run serves at the file's upstream.address until ctx ends. It then gives the
// requests that have started three seconds to be answered, cancels the handlers'
// context, waits for their calls to return, and returns nil. If the journal is
// damaged or cannot be written, Run stops with an error instead of risking a repeat.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	cfg, err := cfg.Complete()
	if err != nil {
		return err
	}
	handler := workers.Handler(opts.Handler)
	if !handler.Valid() {
		return errors.New("upstream: Options.Handler is missing: make one with Blocking or Async")
	}
	if handler.Spent() {
		return errors.New("upstream: an Inbox serves one call of Run: make another")
	}
	if cfg.Upstream.Service {
		return errors.New("the file has upstream.service, so the nodes run the requests themselves, and there is no upstream to run")
	}
	if cfg.Upstream.URL != nil {
		return errors.New("the file has upstream.url, so the nodes call that server themselves: to run an upstream, replace it with upstream.address")
	}
	l, err := host.Of(cfg).NewLoop(loop.Options{Config: cfg, Logger: opts.Logger, Patient: true,
		Hear: []wire.Audience{wire.Forwards}, Send: []wire.Audience{wire.Confirms}})
	if err != nil {
		return err
	}
	serverOpts := workers.Options{Handler: handler, Flush: opts.Flush, Logger: opts.Logger}
	if opts.OnClose != nil {
		serverOpts.OnEnd = func(s *workers.Server, stream *receiver.Stream) {
			opts.OnClose(Stream{s, stream}, stream.Ending() == receiver.Expired)
		}
	}
	log := new(trace.Log)
	m := receiver.New(l.Env, receiver.Options{Streams: share.UpstreamStreams(cfg), OneAtATime: handler.OneAtATime(), Trace: log,
		Journal: opts.State != "", Origin: mono.Time(0).Clock(), Started: mono.Now(), AwaitVerdict: true})
	s := workers.New(l, m, serverOpts)
	restored, err := openJournal(cfg, s, opts.State)
	if err != nil {
		l.Close()
		return err
	}

	// The loop outlives the handlers, to send what they answer.
	loopCtx, stopLoop := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	process := l.Present(wire.PartyUpstream, "", s)
	process.Trace, process.Keys, process.AtShare = answerTrace(log), m.Keys, m.AtShare
	wg.Go(func() { l.Run(loopCtx, process) })
	for _, stream := range restored {
		if opts.OnRestore != nil {
			opts.OnRestore(Stream{s, stream})
		}
	}
	s.ReportEnds()
	stopMonitor := opts.Monitor.watch(l, m)
	defer stopMonitor()
	if opts.Ready != nil {
		opts.Ready()
	}
	s.Run(ctx)
	stopLoop()
	wg.Wait()
	s.ReportEnds()
	return s.CloseJournal()
}

// openJournal returns the streams that were in use. With no directory there is no journal.
func openJournal(cfg *config.Config, s *workers.Server, state string) ([]*receiver.Stream, error) {
	if state == "" {
		return nil, nil
	}
	dir, err := host.Of(cfg).OpenDir(state, "streams")
	if err != nil {
		return nil, err
	}
	return s.OpenJournal(dir)
}
