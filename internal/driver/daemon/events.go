package daemon

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/report"
)

const (
	historyLength = 32
	eventBacklog  = 1024
)

// events is what becomes of a member's events.
type events struct {
	// A log that blocks must not stop the heartbeats, so events leave the loop here.
	unlogged   chan report.Event
	lostEvents uint64
	history    []report.Swap
	changed    chan struct{} // It gets a value when the status may have changed.
}

func (e *events) init() {
	e.unlogged, e.changed = make(chan report.Event, eventBacklog), make(chan struct{}, 1)
}

// record runs on the loop, and never blocks.
func (s *Service) record(e report.Event) {
	e.Time = time.Now()
	// A member that has just started hears of a swap long after it happened.
	if began, known := s.member.TenureBegan(e.Epoch); known && e.Role == report.Primary {
		e.Time = began
	}
	s.part.Observe(e)
	if e.Role == report.Primary {
		s.history = append(s.history[max(len(s.history)+1-historyLength, 0):],
			report.Swap{Time: e.Time, Epoch: e.Epoch, Primary: e.Member, Reason: e.Reason})
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
	select {
	case s.unlogged <- e:
	default:
		s.lostEvents++
	}
}

func (s *Service) logEvents() {
	for e := range s.unlogged {
		logEvent(s.log, e)
	}
}

func logEvent(log zerolog.Logger, e report.Event) {
	level, message := zerolog.InfoLevel, string(e.Kind)
	switch e.Kind {
	case report.KindRole:
		message = "became " + string(e.Role)
	case report.KindSwap:
		message = e.Member + " is primary"
	case report.KindMemberUp:
		message = e.Member + " is up"
	case report.KindMemberDown:
		level, message = zerolog.WarnLevel, e.Member+" is down"
	case report.KindFollowing:
		message = "following arbiter " + e.Member
		if e.Member == "" {
			level, message = zerolog.WarnLevel, "following no arbiter"
		}
	case report.KindOffer:
		message = "offering " + e.Member + " the primary's role"
	case report.KindUpstreamUp:
		message = "the upstream answers"
	case report.KindUpstreamDown:
		level, message = zerolog.WarnLevel, "the upstream does not answer"
	case report.KindDuplicate:
		level, message = zerolog.WarnLevel, "this member's name is used twice"
	case report.KindLostState:
		level, message = zerolog.ErrorLevel, "state has been lost or replaced; put it back, or run `understudy accept`"
	case report.KindDeadLetter:
		level, message = zerolog.WarnLevel, "an accepted request is kept as a dead letter; see `understudy dead-letters list`"
	case report.KindSetting:
		logChange(log, e.Change)
		return
	case report.KindStoreFailed:
		level, message = zerolog.ErrorLevel, "settings can no longer be stored here; they are still obeyed. Mend the disk and restart this member"
	}
	line := log.WithLevel(level).Str("event", string(e.Kind))
	if e.Member != "" {
		line = line.Str("member", e.Member)
	}
	if e.Role != "" {
		line = line.Str("role", string(e.Role)).Uint64("epoch", e.Epoch)
	}
	if e.Reason != "" {
		line = line.Str("reason", e.Reason)
	}
	line.Msg(message)
}

func logChange(log zerolog.Logger, c *report.Change) {
	line := log.Info().Str("event", string(report.KindSetting)).Str("setting", c.Key).Str("via", c.Via)
	if c.Deleted {
		line.Msg("a setting was deleted")
	} else {
		line.Str("value", c.Value).Msg("a setting changed")
	}
}
