package sender

import (
	"slices"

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
	e := m.uplink.linked(call.Stream, call.Ticket)
	if e == nil || m.stale(now, call.Epoch) {
		return
	}
	m.follow(now, call.Epoch)
	if len(e.rollCalls) == 0 || call.Challenge != e.rollCalls[0] {
		e.rollCalls = slices.Insert(e.rollCalls[:min(len(e.rollCalls), wire.MaxEarlier)], 0, call.Challenge)
		e.header.Round++
	}
	call.Round, call.Held, call.Newest = e.header.Round, e.Answers.Have()-e.read.Events, e.Requests.Have()
	call.Earlier = e.rollCalls[1:]
	call.Clocks = m.clocks.readFor(now, e)
	m.env.Send(toNodes, wire.KindRollCallReply, &call)
}
