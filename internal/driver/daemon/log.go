package daemon

import (
	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/report"
)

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
