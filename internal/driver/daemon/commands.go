package daemon

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// onCommand answers an operator. Only a write is answered later, when it ends.
func (s *Service) onCommand(now mono.Time, command *member.Command) {
	var request admin.Request
	if err := request.Decode(command.Body); err != nil {
		s.answer(command, admin.Reply{}, err)
		return
	}
	switch request.Op {
	case admin.OpStatus:
		s.answer(command, admin.Reply{Status: s.status()}, nil)
	case admin.OpSet, admin.OpDelete:
		s.startWrite(now, command, &request)
	case admin.OpGet:
		s.answer(command, s.getSetting(request.Setting), nil)
	case admin.OpList:
		s.answer(command, s.listSettings(request.From), nil)
	default:
		reply, err := s.part.Command(&request)
		s.answer(command, reply, err)
	}
}

// answer sends the reply, or a refusal if err is not nil.
func (s *Service) answer(command *member.Command, reply admin.Reply, err error) {
	if err != nil {
		reply = admin.Reply{Error: err.Error()}
	}
	body, err := json.Marshal(reply)
	if err != nil || len(body) > member.MaxReply {
		body = []byte(`{"error":"the answer is too long to send"}`)
	}
	s.member.Reply(command, body)
}

// UnknownCommand is a part's refusal of a command that it does not take.
func UnknownCommand(op admin.Op) error {
	return fmt.Errorf("this member does not take the command %q", op)
}

// status needs the loop's lock.
func (s *Service) status() *report.Member {
	stats := s.loop.Stats()
	status := &report.Member{Name: s.member.Name, Up: true, Address: stats.Address.String(), Version: report.Version(),
		Uptime:   time.Since(s.started).Seconds(),
		Keys:     report.Keys{Data: Fingerprints(s.loop.DataKeys()), Control: Fingerprints(s.loop.ControlKeys())},
		Settings: s.settingsStatus(),
		File:     admin.SharedKeys(s.member.Config),
		History:  slices.Clone(s.history),
		Counters: map[string]uint64{"dropped_unproven": s.member.Unproven, "events_lost": s.lostEvents}}
	stats.Count(status.Counters)
	for _, p := range s.member.Peers() {
		status.Hears = append(status.Hears, p.Name)
	}
	s.part.Status(status)
	return status
}

// Fingerprints returns a keyring as operators see it.
func Fingerprints(k wire.Keyring) report.Keyring {
	text := func(id wire.KeyID) string {
		if id == 0 {
			return ""
		}
		return fmt.Sprintf("%08x", id)
	}
	return report.Keyring{Current: text(k.Current), Next: text(k.Next), Previous: text(k.Previous)}
}
