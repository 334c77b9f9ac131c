package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A KeyedFunc is shown a request that has an idempotency key. It must keep nothing of it.
type KeyedFunc func(now mono.Time, terminal string, h *wire.StreamHeader, seq wire.Seq, q *wire.Request)

// showKeyed passes the stream's requests after the given one to OnKeyed, if they have keys.
func (r *Relay) showKeyed(now mono.Time, s *stream, after wire.Seq) {
	if r.OnKeyed == nil {
		return
	}
	for seq := after + 1; seq <= s.requests.Have(); seq++ {
		if item := s.requests.Item(seq); wire.IsOnce(item) && r.request.Decode(item) && r.request.Kind == wire.Run {
			r.OnKeyed(now, s.terminal.Name, &s.header, seq, &r.request)
		}
	}
}

// RepeatKeyed shows OnKeyed every request again that has no outcome.
func (r *Relay) RepeatKeyed(now mono.Time) {
	for s := range r.streams.All() {
		r.showKeyed(now, s, s.requests.Base())
	}
}
