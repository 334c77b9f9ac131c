package sender

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// onRollCall tells a connector that a stream is live, and which of its requests
// another may have run. A stream that has ended stays silent, so none of them
// runs again.
func (m *Machine) onRollCall(now mono.Time, body []byte) {
	var call wire.RollCall
	if !call.Decode(body) {
		return
	}
	s := m.streams.Get(call.Stream)
	if s == nil || !s.linked() || s.header.Ticket != call.Ticket || m.stale(now, call.Epoch) {
		return
	}
	m.follow(now, call.Epoch)
	if call.Challenge != s.rollCall {
		s.rollCall = call.Challenge
		s.header.Round++
	}
	call.Round, call.Held, call.Newest = s.header.Round, s.answers.Have()-s.read.Events, s.requests.Have()
	m.env.Send(toNodes, wire.KindRollCallReply, &call)
}
