package daemon

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// notify tells systemd, if it is listening.
func (s *service) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.log.Debug().Err(err).Msg("cannot notify systemd")
	}
}

func (s *service) reload(ctx context.Context) {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	s.loop.Reload(ctx)
	s.notify(daemon.SdNotifyReady)
}

// feedWatchdog pings only if the loop has turned since the last look, so that
// systemd restarts a process that is alive but does no work.
func (s *service) feedWatchdog(life context.Context) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Error().Err(err).Msg("cannot feed systemd's watchdog")
	}
	every := stuckAfter / 4
	if limit > 0 {
		every = min(every, max(limit/4, time.Millisecond))
	}
	var turns uint64
	for ticks := time.Tick(every); ; {
		s.loop.Kick() // An idle loop may sleep for longer than a short limit.
		select {
		case <-life.Done():
			return
		case <-ticks:
		}
		if now := s.loop.Turns(); now != turns {
			turns = now
			s.turnedAt.Store(int64(mono.Now()))
			if limit > 0 {
				s.notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}

// tellStatus keeps the line that `systemctl status` shows up to date.
func (s *service) tellStatus(life context.Context) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	last := ""
	for ticks := time.Tick(time.Second); ; {
		if line := s.statusLine(life); line != last && life.Err() == nil {
			last = line
			s.notify("STATUS=" + strings.ReplaceAll(line, "\n", " "))
		}
		select {
		case <-life.Done():
			return
		case <-ticks:
		case <-s.changed:
		}
	}
}

func (s *service) statusLine(ctx context.Context) string {
	m, err := s.Member(ctx)
	if err != nil {
		return err.Error()
	}
	if err := s.loop.Offline(); err != nil {
		return "waiting for the network: " + err.Error()
	}
	facts := []string{fmt.Sprintf("%s, epoch %d", m.Role, m.Epoch), "hears no other member"}
	if len(m.Hears) > 0 {
		facts[1] = "hears " + strings.Join(m.Hears, ", ")
	}
	if m.Node != nil && m.Drained {
		facts = append(facts, "drained")
	}
	if m.Node != nil && !m.Upstream && m.Role != report.Starting {
		facts = append(facts, "the upstream does not answer")
	}
	if s.url != "" {
		facts = append(facts, s.url)
	}
	return strings.Join(facts, "; ")
}
