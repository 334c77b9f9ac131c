package quorum

import (
	"math"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// remote is the backend of a quorum whose upstream is a process of its own. Only the
// leader has anything to do with that, apart from probing it.
type remote struct{ m *Machine }

func (remote) kind() backendKind            { return inUpstream }
func (remote) start() error                 { return nil }
func (remote) advance() mono.Time           { return mono.Never }
func (r remote) onBeat()                    { r.m.upstream.Beat() }
func (remote) announce(*heartbeat)          {}
func (r remote) probe()                     { r.m.sendProbe() }
func (remote) onHeartbeat(*peer)            {}
func (remote) onMessage(*peer, []byte) bool { return false }
func (r remote) served() uint64             { return r.m.applied }
func (remote) keptThrough() uint64          { return math.MaxUint64 }
func (remote) matchesLog() bool             { return true }
func (remote) idle() bool                   { return true }
func (remote) describe(*report.Member)      {}
func (remote) lead(l *leader) destination   { return toUpstream{l} }

// toUpstream is the leader's side of [remote]. Its work is in upstream.go.
type toUpstream struct{ *leader }

func (toUpstream) admits(*leaderStream, wire.Acked) bool { return true }
func (toUpstream) takes(*leaderStream) bool              { return true }
func (toUpstream) onProposed(*leaderStream)              {}
func (toUpstream) begin()                                {}
func (toUpstream) stamp() bool                           { return false }
func (u toUpstream) end(s *leaderStream)                 { u.closeUpstream(s) }
func (u toUpstream) close()                              { u.m.counts.Upstream.Add(u.uplink.Stats()) }

func (u toUpstream) onClose(s *leaderStream, acked wire.Acked) {
	if s.name != "" && s.bound() {
		u.closeNamed(s, acked)
	} else {
		u.detach(s)
	}
}

func (u toUpstream) serve(s *leaderStream) {
	u.readAnswers(s)
	if s.linked() && s.answered().Outcomes > s.end.Requests.Base() {
		s.end.FreeAnswered()
	}
	s.acknowledge()
	u.deliver(s)
	u.answer(s, u.passAnswersOn)
}

func (u toUpstream) passAnswersOn(s *leaderStream) {
	for h := s.handle; s.linked() && h.Answered() < s.end.Answers.Have(); {
		item := s.end.Answers.Item(h.Answered() + 1)
		if wire.KindOf(item) == wire.Rejected && h.Answered() >= s.settled.Answers() {
			u.settle(s)
			return
		}
		h.Answer(nil, item)
	}
}
