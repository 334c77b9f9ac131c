package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Sink takes the place of the hop to the upstream. It admits the requests
// that have passed the screen and the gate, and supplies their answers.
type Sink interface {
	// Attach is called when the relay takes a stream up.
	Attach(p StreamHandle)
	// Notify is called when a stream has more requests or acknowledgements, or has gone.
	Notify(id wire.StreamID)
}

// A StreamHandle is a keeper's hold on one stream. The zero value has gone.
type StreamHandle struct {
	r *Relay
	s *stream
}

// ID returns the stream's id.
func (p StreamHandle) ID() wire.StreamID { return p.s.header.Stream }

// Gone reports whether the relay has forgotten the stream. No other method may
// then be called.
func (p StreamHandle) Gone() bool { return p.s == nil || p.s.evicted }

// Acked returns what the terminal is done with.
func (p StreamHandle) Acked() wire.Acked { return p.s.header.Acked }

// Acknowledge passes on an acknowledgement that came another way.
func (p StreamHandle) Acknowledge(now mono.Time, acked wire.Acked) { p.s.acknowledge(now, acked) }

// Passed returns the range (after, last] of the requests that may be admitted.
func (p StreamHandle) Passed() (after, last wire.Seq) { return p.s.requests.Base(), p.s.passed }

// Request returns a request that has passed.
func (p StreamHandle) Request(seq wire.Seq) []byte { return p.s.requests.Item(seq) }

// Take moves the requests up to n out of the pending queue, and out of a halt's reach.
func (p StreamHandle) Take(n wire.Seq) { p.s.taken = n }

// Answered returns the number of the last answer.
func (p StreamHandle) Answered() wire.Seq { return p.s.answers.Have() }

// Answer adds the next answer. It goes with the next Confirm.
func (p StreamHandle) Answer(head, body []byte) { p.s.answers.Append(head, body) }

// Confirm sends the answers, and frees their requests.
func (p StreamHandle) Confirm(now mono.Time) {
	p.r.confirm(now, p.s)
	if p.r.holding(p.s) {
		p.r.forward(now, p.s)
	}
}

// Drop makes the relay forget the stream.
func (p StreamHandle) Drop() { p.r.evict(p.s) }

// sent returns the last request that has left the pending queue.
func (s *stream) sent() wire.Seq { return max(s.back.Sent(), s.taken) }

func (r *Relay) notifySink(s *stream) {
	if r.opts.Sink != nil {
		r.opts.Sink.Notify(s.header.Stream)
	}
}
