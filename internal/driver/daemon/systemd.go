package daemon

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/understudy-ha/understudy/internal/report"
)

// A systemd speaks for a service to the service manager, if one is listening. An
// embedded member has a nil one, which does nothing.
type systemd struct {
	service  *Service
	watchdog time.Duration // It is zero if the unit has none.
}

func (s *Service) newSystemd() *systemd {
	if s.program == nil {
		return nil
	}
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Error().Err(err).Msg("cannot feed systemd's watchdog")
	}
	return &systemd{service: s, watchdog: limit}
}

func (d *systemd) notify(state string) {
	if d == nil {
		return
	}
	if _, err := daemon.SdNotify(false, state); err != nil {
		d.service.log.Debug().Err(err).Msg("cannot notify systemd")
	}
}

func (d *systemd) ready() {
	if d != nil {
		d.service.program.started()
		d.notify(daemon.SdNotifyReady)
	}
}

// stopping asks systemd to wait for as long as the loop turns, since a connector may
// have calls to finish.
func (d *systemd) stopping(life context.Context) {
	if d != nil {
		d.notify(daemon.SdNotifyStopping)
		extendTimeout(life, d.service.loop.Turns)
	}
}

// NotifyReady tells systemd, if it is listening, that a service which is no member has started.
func NotifyReady() {
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // After a failure, systemd reports the timeout.
}

// extendTimeout keeps systemd from giving up on a start or a stop while progress
// rises, until ctx ends or end is called.
func extendTimeout(ctx context.Context, progress func() uint64) (end func()) {
	const extension = 30 * time.Second
	ctx, end = context.WithCancel(ctx)
	last := progress()
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if now := progress(); now != last {
				last = now
				_, _ = daemon.SdNotify(false, fmt.Sprint("EXTEND_TIMEOUT_USEC=", extension.Microseconds()))
			}
		}
	}()
	return end
}

func (d *systemd) hasWatchdog() bool { return d != nil && d.watchdog > 0 }

// feedEvery shortens an interval to what the watchdog needs.
func (d *systemd) feedEvery(longest time.Duration) time.Duration {
	if !d.hasWatchdog() {
		return longest
	}
	return min(longest, max(d.watchdog/4, time.Millisecond))
}

func (d *systemd) feedWatchdog() {
	if d.hasWatchdog() {
		d.notify(daemon.SdNotifyWatchdog)
	}
}

// reloadOnHangup reads the key files at each signal, until life ends.
func (d *systemd) reloadOnHangup(life context.Context) {
	for d != nil {
		select {
		case <-life.Done():
			return
		case <-d.service.program.Hangups:
		}
		d.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
		d.service.loop.Reload(life)
		d.ready()
	}
}

// tellStatus keeps the line that `systemctl status` shows up to date.
func (d *systemd) tellStatus(life context.Context) {
	if d == nil || os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	last := ""
	for ticks := time.Tick(time.Second); ; {
		if line := d.service.statusLine(life); line != last && life.Err() == nil {
			last = line
			d.notify("STATUS=" + strings.ReplaceAll(line, "\n", " "))
		}
		select {
		case <-life.Done():
			return
		case <-ticks:
		case <-d.service.changed:
		}
	}
}

func (s *Service) statusLine(ctx context.Context) string {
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
	if s.server != nil {
		facts = append(facts, s.server.URL())
	}
	return strings.Join(facts, "; ")
}
