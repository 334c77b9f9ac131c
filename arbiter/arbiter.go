// Package arbiter runs the service that watches a pair's heartbeats and offers
// the backup the primary's role when the primary fails. No request passes
// through it, and a primary keeps serving without it.
//
// A program that is an arbiter and nothing else calls [Main]. A larger one calls [Run].
package arbiter

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/hook"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/arbitration"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Options configure [Run] and [Main].
type Options struct {
	Name   string // It names one of the file's arbiters.
	Logger zerolog.Logger

	// Ready is called once, on Run's goroutine, when the key and the state are loaded
	// and the sockets are open or awaited.
	Ready func()
	// OnSwap is told of each new primary that the arbiter hears. The calls come one at
	// a time and in order, and a slow one does not hold up the arbiter; if 64 are
	// waiting, the oldest is skipped.
	OnSwap func(Swap)
	// Metrics is given the arbiter's metrics for as long as it runs. They are those of
	// "understudy arbiter", without the ones for Go and the process.
	Metrics prometheus.Registerer
}

// A Swap tells [Options.OnSwap] that a node has become primary.
type Swap struct {
	Primary string
	Epoch   uint64
	Reason  string // It is for people, and its wording may change.
	Time    time.Time
}

// Main is the whole of an arbiter program, and exits. Like "understudy arbiter", it
// takes flags and signals, serves the dashboard and reports to systemd. The flags
// set Name and Logger.
func Main(opts Options) {
	flags.Main(flags.ArbiterCommand(func(ctx context.Context, cfg *config.Config, name string, log zerolog.Logger) error {
		opts.Name, opts.Logger = name, log
		return Run(ctx, cfg, opts)
	}))
}

// Run runs an arbiter until ctx ends, and then returns nil. Signals, HTTP and systemd
// are left to the caller. The arbiter notices a changed key file by itself.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	cfg, err := cfg.Complete()
	if err != nil {
		return err
	}
	if cfg.IsQuorum() {
		return errors.New("a quorum has no arbiter: its nodes elect the primary")
	}
	if _, err := daemon.Arbiter.Find(cfg, opts.Name); err != nil {
		return err
	}
	log := opts.Logger.With().Str("arbiter", opts.Name).Logger()
	control := []wire.Audience{wire.Control}
	l, err := host.Of(cfg).NewLoop(loop.Options{Config: cfg, Logger: log, Hear: control, Send: control, Patient: true})
	if err != nil {
		return err
	}
	m := arbitration.New(l.Env, opts.Name, time.Now())
	s := &shell{Machine: l.Present(wire.PartyMember, opts.Name, m), arbitration: m}
	service, err := daemon.Open(ctx, daemon.Options{Loop: l, Member: m.Member, Part: s, Logger: log, Ready: opts.Ready, Metrics: opts.Metrics})
	if err != nil {
		return err
	}
	defer service.Close()
	if opts.OnSwap != nil {
		s.swaps = hook.NewQueue(func(e report.Event) {
			opts.OnSwap(Swap{Primary: e.Member, Epoch: e.Epoch, Reason: e.Reason, Time: e.Time})
		})
		defer s.swaps.Close(hook.CallbackPatience)
	}
	return service.Run(ctx, nil)
}

// A shell is the arbiter as a daemon.Part.
type shell struct {
	machine.Machine // It is the presence layer, around the arbitration.
	arbitration     *arbitration.Machine
	swaps           *hook.Queue
}

func (s *shell) Status(status *report.Member) { s.arbitration.Status(status) }

func (s *shell) Observe(e report.Event) {
	if e.Kind == report.KindSwap {
		s.swaps.Tell(e)
	}
}

func (*shell) Command(r *admin.Request) (admin.Reply, error) {
	return admin.Reply{}, daemon.UnknownCommand(r.Op)
}

func (*shell) Err() error { return nil }
