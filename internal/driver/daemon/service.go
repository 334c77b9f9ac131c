// Package daemon is the shell around a node's or an arbiter's machine: it runs
// the loop, answers operators, and turns events into logs and history.
package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	historyLength = 32
	eventBacklog  = 1024
)

// A part is what makes a service a node or an arbiter. Its methods run with the
// loop's lock.
type part interface {
	machine.Machine
	status(*report.Member)
	command(*admin.Request) error
}

// A service is itself a machine.Machine, around its part.
type service struct {
	loop   *loop.Loop
	member *member.Member
	part   part
	log    zerolog.Logger
	fail   context.CancelCauseFunc

	// A log that blocks must not stop the heartbeats, so events leave the loop here.
	events     chan report.Event
	lostEvents uint64
	history    []report.Swap

	operations

	store store
}

func newService(l *loop.Loop, m *member.Member, p part, log zerolog.Logger) *service {
	return &service{loop: l, member: m, part: p, log: log, events: make(chan report.Event, eventBacklog)}
}

// run serves until ctx ends and then until farewell, if any, returns.
func (s *service) run(ctx context.Context, farewell func()) error {
	if err := s.openStore(); err != nil {
		return err
	}
	defer s.closeStore()
	life, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	s.fail = fail
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)

	var wg sync.WaitGroup
	defer wg.Wait()
	if err := s.operate(life, &wg); err != nil {
		s.loop.Close()
		return err
	}
	wg.Go(func() {
		s.loop.Run(life, s.presence)
		close(s.events)
		s.retire()
	})
	wg.Go(func() {
		for e := range s.events {
			logEvent(s.log, e)
		}
	})
	s.log.Info().Str("version", report.Version()).Msg("started")
	s.notify(daemon.SdNotifyReady) // Not waiting for a network or a role, which may take for ever.
	for {
		select {
		case <-hangup:
			s.reload(life)
		case <-life.Done():
			return context.Cause(life)
		case <-ctx.Done():
			s.notify(daemon.SdNotifyStopping)
			if farewell != nil {
				farewell()
			}
			fail(nil)
			return nil
		}
	}
}

func (s *service) Receive(now mono.Time, d *wire.Datagram) { s.part.Receive(now, d) }

func (s *service) Advance(now mono.Time) mono.Time {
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
	// Asks come after the turn's sends, or a status would show all that has just arrived as pending.
	next := s.part.Advance(now)
	for m.Commands.Len() > 0 {
		if ask := m.Commands.Pop(); !s.handleSettings(now, ask) {
			s.answer(ask, s.handle(ask))
		}
		next = now
	}
	s.flushStore()
	for m.Events.Len() > 0 {
		s.record(m.Events.Pop())
	}
	return next
}

func (s *service) handle(ask *member.Command) (reply admin.Reply) {
	var request admin.Request
	err := request.Decode(ask.Body)
	switch {
	case err != nil:
	case request.Op == admin.OpStatus:
		reply.Status = s.status()
	case request.Op == admin.OpTrace:
		reply.Sightings, err = s.trace(request.Query)
	default:
		err = s.part.command(&request)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	return reply
}

func (s *service) answer(ask *member.Command, reply admin.Reply) {
	answer, err := json.Marshal(reply)
	if err != nil || len(answer) > member.MaxReply {
		answer = []byte(`{"error":"the answer is too long to send"}`)
	}
	s.member.Reply(ask, answer)
}

func (s *service) status() *report.Member {
	stats := s.loop.Stats()
	status := &report.Member{Name: s.member.Name, Up: true, Address: stats.Address.String(), Version: report.Version(),
		History:  slices.Clone(s.history),
		Counters: map[string]uint64{"dropped_unproven": s.member.Unproven, "events_lost": s.lostEvents}}
	stats.Count(status.Counters)
	for _, p := range s.member.Peers() {
		status.Hears = append(status.Hears, p.Name)
	}
	status.Settings = s.settingsStatus()
	s.part.status(status)
	s.describe(status)
	return status
}

func (s *service) record(e report.Event) {
	e.Time = time.Now()
	s.onEvent(e)
	if e.Role == report.Primary {
		s.history = append(s.history[max(len(s.history)+1-historyLength, 0):],
			report.Swap{Time: e.Time, Epoch: e.Epoch, Primary: e.Member, Reason: e.Reason})
	}
	select {
	case s.events <- e:
	default:
		s.lostEvents++
	}
}

func unknownCommand(op admin.Op) error {
	return fmt.Errorf("this member does not take the command %q", op)
}
