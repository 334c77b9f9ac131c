package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Sink takes the requests that have passed the processor and admission, and supplies their answers.
type Sink interface {
	// UsesHop reports whether that is left to the relay's own hop to the upstream.
	UsesHop() bool
	// Admits sees each of a terminal's segments first, and reports whether the relay should take it.
	Admits(from wire.Address, header *wire.StreamHeader) bool
	// Attach is called when the relay takes a stream up.
	Attach(h StreamHandle)
	// Notify is called when a stream has more requests or acknowledgements, or has gone.
	Notify(id wire.StreamID)
}

// ownHop is the sink of a pair's node.
type ownHop struct{}

func (ownHop) UsesHop() bool                                { return true }
func (ownHop) Admits(wire.Address, *wire.StreamHeader) bool { return true }
func (ownHop) Attach(StreamHandle)                          {}
func (ownHop) Notify(wire.StreamID)                         {}

// A StreamHandle is a sink's hold on one stream. The zero value has gone.
type StreamHandle struct {
	r *Relay
	s *stream
}

// ID returns the stream's id.
func (h StreamHandle) ID() wire.StreamID { return h.s.header.Stream }

// Gone reports whether the relay has forgotten the stream. No other method may
// then be called.
func (h StreamHandle) Gone() bool { return h.s == nil || h.s.evicted }

// Acked returns what the terminal is done with.
func (h StreamHandle) Acked() wire.Acked { return h.s.header.Acked }

// Acknowledge passes on an acknowledgement that came another way.
func (h StreamHandle) Acknowledge(acked wire.Acked) { h.s.acknowledge(acked) }

// Vouched returns when the terminal last showed that it keeps the stream going.
func (h StreamHandle) Vouched() mono.Time { return h.s.vouched() }

// Passed returns the range (after, last] of the requests that may be taken.
func (h StreamHandle) Passed() (after, last wire.Seq) { return h.s.requests.Base(), h.s.passed }

// Request returns a request that has passed.
func (h StreamHandle) Request(seq wire.Seq) []byte { return h.s.requests.Item(seq) }

// Exempt reports whether the processor has let a request pass any halt or block.
func (h StreamHandle) Exempt(seq wire.Seq) bool { return h.s.exempted.Len() > 0 && h.s.isExempt(seq) }

// Take moves the requests up to n out of the pending queue. The sink then applies any halt to them.
func (h StreamHandle) Take(n wire.Seq) { h.s.taken = n }

// Answered returns the number of the last answer.
func (h StreamHandle) Answered() wire.Seq { return h.s.answers.Have() }

// Fits reports whether the terminal's share has room for an answer of the given size.
func (h StreamHandle) Fits(size int) bool {
	pool := h.s.answers.Pool()
	return !pool.Tight() || pool.Fits(size)
}

// Answer adds the next answer. It goes with the next Confirm.
func (h StreamHandle) Answer(head, body []byte) { h.s.answers.Append(head, body) }

// Confirm sends the answers, and frees their requests.
func (h StreamHandle) Confirm(now mono.Time) {
	answered := h.s.scanned < h.s.answers.Have()
	h.r.confirm(h.s)
	if h.r.holding(h.s) {
		h.r.forward(now, h.s)
	}
	if answered { // The terminal's next segment may acknowledge them, and then it is too late to look.
		h.r.observe(now, h.s)
	}
}

// Drop makes the relay forget the stream.
func (h StreamHandle) Drop() { h.r.evict(h.s) }

// sent returns the last request that has left the pending queue.
func (s *stream) sent() wire.Seq { return max(s.back.Sent(), s.taken) }
