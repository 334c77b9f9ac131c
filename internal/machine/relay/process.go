package relay

import (
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A Processor looks at each request when its turn comes to be forwarded. It may
// replace q's body, or make q a rejection.
type Processor func(terminal string, s *settings.Snapshot, q *wire.Request) Verdict

// A Verdict is what a Screen made of a request.
type Verdict struct {
	Changed bool
	Exempt  bool // From a halt, a block and a limit.
}

// maxRewrittenBytes is where the screen pauses until outcomes free some of a stream's
// requests. Only rewrites can make them so large.
const maxRewrittenBytes = 4 * queues.WindowBytes

var (
	noSettings    = new(settings.Snapshot)
	notUnderstood = []byte("the node does not understand this request")
)

// forward lets the pending queue go, as far as the screen and the gate allow.
func (r *Relay) forward(now mono.Time, s *stream) {
	if !r.primary() {
		return
	}
	if r.opts.Processor == nil && s.terminal.admission.open && !r.opts.Serial {
		s.passed = s.requests.Have()
	}
	for s.passed = max(s.passed, s.requests.Base()); s.passed < s.requests.Have(); s.passed++ {
		if r.opts.Serial && s.passed > s.requests.Base() {
			break
		}
		seq := s.passed + 1
		if s.processed < seq {
			if s.passed > s.requests.Base() && (s.requests.Bytes() > maxRewrittenBytes || !r.requests.Fits(0)) {
				break
			}
			r.process(s, seq)
		}
		if !r.admit(now, s, seq) {
			break
		}
	}
	s.back.Offer(s.passed)
	r.notifySink(s)
}

func (r *Relay) process(s *stream, seq wire.Seq) {
	s.processed = seq
	q, shown := &r.request, r.settings
	if !q.Decode(s.requests.Item(seq)) {
		r.reject(s, seq, notUnderstood) // A newer upstream might run it unchecked.
		return
	}
	if q.Kind != wire.Run || r.opts.Processor == nil {
		return
	}
	if r.opts.Delay {
		shown = noSettings
	}
	switch v := r.opts.Processor(s.terminal.Name, shown, q); {
	case q.Kind == wire.Reject:
		r.reject(s, seq, q.Body)
	case v.Changed:
		r.replace(s, seq, q)
		fallthrough
	default:
		if v.Exempt {
			s.exempt(seq)
		}
	}
}

// admit reports whether a screened request may go, perhaps as a rejection.
func (r *Relay) admit(now mono.Time, s *stream, seq wire.Seq) bool {
	g, q := s.terminal.admission, &r.request
	switch {
	case g.open, s.lastExempt() == seq, !q.Decode(s.requests.Item(seq)), q.Kind != wire.Run:
		return true
	case g.held, g.reason != nil && q.Redelivered: // What may have run cannot be rejected.
		return false
	case g.reason != nil:
		r.reject(s, seq, g.reason)
		return true
	case (s.released || g.waiting.Len() == 0) && g.take(now):
		s.released = false
		return true
	}
	r.wait(s)
	return false
}

// recall applies a new halt or block to the requests that have passed the gate
// but not left, as when the upstream is away.
func (r *Relay) recall(s *stream) {
	reason, q := s.terminal.admission.reason, &r.request
	left := max(s.back.Begun(), s.taken, s.requests.Base())
	if r.opts.Serial && s.terminal.admission.held {
		s.passed = min(s.passed, left) // It is one at most, and comes to the gate again.
	}
	if reason == nil {
		return
	}
	next := 0 // In s.exempted.
	for seq := left + 1; seq <= s.passed; seq++ {
		for next < s.exempted.Len() && *s.exempted.At(next) < seq {
			next++
		}
		exempt := next < s.exempted.Len() && *s.exempted.At(next) == seq
		if !exempt && q.Decode(s.requests.Item(seq)) && q.Kind == wire.Run && !q.Redelivered {
			r.reject(s, seq, reason)
		}
	}
}

func (r *Relay) reject(s *stream, seq wire.Seq, reason []byte) {
	r.counts.Rejected++
	r.request = wire.Request{Kind: wire.Reject, Redelivered: r.request.Redelivered, Key: r.request.Key, Body: reason}
	r.replace(s, seq, &r.request)
}

func (r *Relay) replace(s *stream, seq wire.Seq, q *wire.Request) {
	r.head = q.AppendHead(r.head[:0])
	s.requests.Set(seq, r.head, q.Body)
}

func (s *stream) exempt(seq wire.Seq) {
	for s.exempted.Len() > 0 && *s.exempted.At(0) <= s.requests.Base() {
		s.exempted.Pop()
	}
	s.exempted.Push(seq)
}

func (s *stream) lastExempt() wire.Seq {
	if n := s.exempted.Len(); n > 0 {
		return *s.exempted.At(n - 1)
	}
	return 0
}

// holding reports whether the primary keeps some of the stream's requests back.
func (r *Relay) holding(s *stream) bool { return s.passed < s.requests.Have() && r.primary() }
