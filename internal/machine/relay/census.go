package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// onCensus checks a terminal's census and passes it on, or passes the upstream's recount back.
func (r *Relay) onCensus(now mono.Time, h *wire.Header, kind wire.Kind, body []byte) {
	c := &r.census
	if !c.Decode(body) {
		r.counts.Malformed++
		return
	}
	c.Epoch = r.front.Epoch
	switch {
	case kind == wire.KindRecount && h.Audience == wire.Confirms:
		r.askForRecount(c)
	case kind == wire.KindCensus && h.Audience == wire.Requests:
		c.Return = h.Sender.Address()
		if t := r.terminals.Get(c.Return); t == nil || !t.register.Agrees(now, c, r.env.Keepalive()) {
			r.askForRecount(c)
		}
		if !r.back.Muted {
			r.env.Send(wire.Route{Audience: wire.Forwards}, wire.KindCensus, c)
		}
	}
}

func (r *Relay) askForRecount(c *wire.Census) {
	if r.primary() && c.Return != wire.Everyone {
		r.env.Send(wire.Route{Audience: wire.Responses, To: c.Return}, wire.KindRecount, c)
	}
}

// vouched returns when the stream's terminal last showed that it keeps the stream going.
func (s *stream) vouched() mono.Time { return max(s.heard, s.entry.Vouched()) }
