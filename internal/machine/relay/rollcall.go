package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// onRollCall passes a roll call on to its terminal, or the answer back.
func (r *Relay) onRollCall(now mono.Time, h *wire.Header, kind wire.Kind, body []byte) {
	var call wire.RollCall
	if !call.Decode(body) {
		r.counts.Malformed++
		return
	}
	if kind == wire.KindRollCallReply && r.OnRollCallReply != nil {
		r.OnRollCallReply(now, &call)
	}
	s := r.streams.Get(call.Stream)
	if s == nil || !r.primary() {
		return
	}
	switch {
	case kind == wire.KindRollCall && h.Audience == wire.Confirms:
		r.env.Send(wire.Route{Audience: wire.Responses, To: s.terminal.address}, kind, &call)
	case kind == wire.KindRollCallReply && call.Epoch == r.back.Epoch:
		r.env.Send(wire.Route{Audience: wire.Forwards}, kind, &call)
	}
}
