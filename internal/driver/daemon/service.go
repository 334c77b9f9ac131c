// Package daemon is what the shells of a node and of an arbiter share. It runs the
// loop, stores the settings, answers operators, and turns events into logs and
// history. A shell calls [Open], [Service.Run] and [Service.Close].
package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Part is what makes a service a node or an arbiter. Its methods run with the
// loop's lock, and must not block.
type Part interface {
	machine.Machine
	// Status adds to what the service has filled in.
	Status(*report.Member)
	// Command carries out an operator's command that the service does not know.
	Command(*admin.Request) (admin.Reply, error)
	// Observe is told each of the member's events.
	Observe(report.Event)
	// Err returns why the member cannot go on, or nil.
	Err() error
}

// Options configure [Open].
type Options struct {
	Loop    *loop.Loop
	Member  *member.Member
	Part    Part
	Logger  zerolog.Logger
	Ready   func()                // It may be nil.
	Metrics prometheus.Registerer // It may be nil.
}

// A Service is a running member. It is itself a machine.Machine, around its part.
type Service struct {
	loop    *loop.Loop
	member  *member.Member
	part    Part
	log     zerolog.Logger
	ready   func()
	started time.Time
	fail    context.CancelCauseFunc

	store store
	events
	health

	program     *Program    // It is nil if the member is embedded in another program.
	server      *web.Server // It is nil unless the member serves HTTP.
	stopMetrics func()
	ran         bool // The loop has run, and so has closed itself.
}

// Open does all that can fail before the member joins the cluster. The service owns
// the loop from then on; if Open fails, the loop is closed.
func Open(ctx context.Context, opts Options) (*Service, error) {
	s := &Service{loop: opts.Loop, member: opts.Member, part: opts.Part, log: opts.Logger, ready: opts.Ready,
		started: time.Now(), program: programOf(ctx), stopMetrics: func() {}}
	s.member.Wall = time.Now
	s.events.init()
	s.health.init()
	if err := s.open(opts.Metrics); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) open(metrics prometheus.Registerer) error {
	cfg := s.member.Config
	if err := s.openStore(); err != nil {
		return err
	}
	// A process that is about to give way to its rival must not double the rival's metrics.
	if metrics != nil && s.Joins() {
		stop, err := web.Register(metrics, s, cfg, s.member.Name)
		if err != nil {
			return err
		}
		s.stopMetrics = stop
	}
	if s.program == nil {
		return nil
	}
	server, err := web.Listen(s.program.HTTP, cfg, s.member.Name, s.log)
	s.server = server
	return err
}

// Joins reports whether Run will join the cluster. If another process has the state,
// Run only finds out where that is, and returns an error.
func (s *Service) Joins() bool { return s.store.locked == nil }

// Close releases what Open took. Run must have returned, if it was called.
func (s *Service) Close() {
	s.stopMetrics()
	s.server.Close()
	s.closeStore()
	if !s.ran {
		s.loop.Close()
	}
}

// Run serves until ctx ends and then until farewell, if there is one, returns. It
// stops sooner, with an error, if the member cannot go on.
func (s *Service) Run(ctx context.Context, farewell func()) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	life, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	s.fail, s.ran = fail, true

	manager := s.newSystemd()
	wg.Go(func() { s.takeSnapshots(life) })
	wg.Go(func() { s.watchLoop(life, manager) })
	wg.Go(s.logEvents)
	wg.Go(func() {
		s.loop.Run(life, s)
		close(s.unlogged)
	})
	if s.server != nil {
		wg.Go(func() { s.server.Serve(life, web.Pages(s, s.member.Config.Cluster, s.member.Name)) })
	}
	s.log.Info().Str("version", report.Version()).Msg("started")
	// Being ready does not wait for a network or a role, which may take for ever.
	manager.ready()
	wg.Go(func() { manager.tellStatus(life) })
	wg.Go(func() { manager.reloadOnHangup(life) })
	if s.ready != nil && s.Joins() {
		s.ready()
	}

	select {
	case <-life.Done():
		return context.Cause(life)
	case <-ctx.Done():
	}
	manager.stopping(life)
	if farewell != nil && !host.Killed(ctx) {
		farewell()
	}
	return nil
}

// Receive implements machine.Machine.
func (s *Service) Receive(now mono.Time, d *wire.Datagram) { s.part.Receive(now, d) }

// Advance implements machine.Machine.
func (s *Service) Advance(now mono.Time) mono.Time {
	m := s.member
	if other, ok := m.Yielded(); ok {
		s.fail(fmt.Errorf("the name %q is in use by a live process at %s; this one, at %s, stops: give it another --name, or stop the other",
			m.Name, other, s.loop.Stats().Address))
		return mono.Never
	}
	if s.store.locked != nil {
		return s.awaitRival(now)
	}
	s.noteSyncs(now)
	next := s.part.Advance(now)
	if err := s.part.Err(); err != nil {
		s.fail(err)
	}
	// Commands come after the turn's sends, or a status would show all that has just arrived as pending.
	for m.Commands.Len() > 0 {
		s.onCommand(now, m.Commands.Pop())
		next = now
	}
	s.flushStore()
	for m.Events.Len() > 0 {
		s.record(m.Events.Pop())
	}
	return next
}
