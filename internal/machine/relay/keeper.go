package relay

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Keeper takes the place of the hop to the upstream. It admits the requests
// that have passed the screen and the gate, and supplies their answers.
type Keeper interface {
	// Attach is called when the relay takes a stream up.
	Attach(p Port)
	// Stir is called when a stream has more requests or acknowledgements, or has gone.
	Stir(id wire.StreamID)
}

// A Port is a keeper's hold on one stream. The zero value has gone.
type Port struct {
	r *Relay
	s *stream
}

// ID returns the stream's id.
func (p Port) ID() wire.StreamID { return p.s.subject.Stream }

// Gone reports whether the relay has forgotten the stream. No other method may
// then be called.
func (p Port) Gone() bool { return p.s == nil || p.s.evicted }

// Acked returns what the terminal is done with.
func (p Port) Acked() wire.Acked { return p.s.subject.Acked }

// Acknowledge passes on an acknowledgement that came another way.
func (p Port) Acknowledge(now mono.Time, acked wire.Acked) { p.s.acknowledge(now, acked) }

// Passed returns the range (after, last] of the requests that may be admitted.
func (p Port) Passed() (after, last wire.Seq) { return p.s.requests.Base(), p.s.passed }

// Request returns a request that has passed.
func (p Port) Request(seq wire.Seq) []byte { return p.s.requests.Item(seq) }

// Admit moves the requests up to n out of the pending queue, and out of a halt's reach.
func (p Port) Admit(n wire.Seq) { p.s.admitted = n }

// Answered returns the number of the last answer.
func (p Port) Answered() wire.Seq { return p.s.answers.Have() }

// Answer adds the next answer. It goes with the next Confirm.
func (p Port) Answer(head, body []byte) { p.s.answers.Append(head, body) }

// Confirm sends the answers, and frees their requests.
func (p Port) Confirm(now mono.Time) {
	if p.r.confirm(now, p.s); p.r.holding(p.s) {
		p.r.forward(now, p.s)
	}
}

// Drop makes the relay forget the stream.
func (p Port) Drop() { p.r.evict(p.s) }

// sent returns the last request that has left the pending queue.
func (s *stream) sent() wire.Seq { return max(s.back.Sent(), s.admitted) }

func (r *Relay) stir(s *stream) {
	if r.opts.Keeper != nil {
		r.opts.Keeper.Stir(s.subject.Stream)
	}
}
