package relay

import (
	"cmp"
	"sort"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A Processor looks at each request just before it is forwarded. It may
// replace q's body, or make q a rejection.
type Processor func(terminal string, s *settings.Snapshot, q *wire.Request) Verdict

// A Verdict is what a Processor made of a request.
type Verdict struct {
	Changed bool
	Exempt  bool // The request passes a halt, a block and a limit.
}

// maxRewrittenBytes is where the processor pauses until outcomes free some of a stream's
// requests. Only rewrites can make them so large.
const maxRewrittenBytes = 4 * queues.WindowBytes

var (
	noSettings    = new(settings.Snapshot)
	notUnderstood = []byte("the node does not understand this request")
)

// forward lets the pending queue go, as far as the processor and admission allow.
func (r *Relay) forward(now mono.Time, s *stream) {
	if !r.primary() {
		return
	}
	limit := r.opts.Policy.limit(s.requests.Base(), s.requests.Have())
	s.passed = max(s.passed, s.requests.Base())
	if r.opts.Processor == nil && s.terminal.admission.open {
		s.passed = limit
	}
	for s.passed < limit {
		seq := s.passed + 1
		if s.processed < seq {
			if s.passed > s.requests.Base() && (s.requests.Bytes() > maxRewrittenBytes || !s.requests.Pool().Fits(0)) {
				break
			}
			r.process(s, seq)
		}
		if !r.admit(now, s, seq) {
			break
		}
		s.passed = seq
	}
	s.back.Offer(s.passed)
	r.opts.Sink.Notify(s.header.Stream)
}

func (r *Relay) process(s *stream, seq wire.Seq) {
	s.processed = seq
	q := &r.request
	if !q.Decode(s.requests.Item(seq)) {
		r.reject(s, seq, wire.CauseUnsupported, notUnderstood) // A newer upstream might run it unchecked.
		return
	}
	if q.Kind != wire.Run || r.opts.Processor == nil {
		return
	}
	switch v := r.opts.Processor(s.terminal.Name, r.opts.Policy.show(r.settings), q); {
	case q.Kind == wire.Reject:
		r.reject(s, seq, wire.CauseProcessor, q.Body)
	case v.Changed:
		r.replace(s, seq, q)
		fallthrough
	default:
		if v.Exempt {
			s.exempt(seq)
		}
	}
}

// admit reports whether a processed request may go, perhaps as a rejection.
func (r *Relay) admit(now mono.Time, s *stream, seq wire.Seq) bool {
	a, q := s.terminal.admission, &r.request
	switch {
	case a.open, s.isExempt(seq), !q.Decode(s.requests.Item(seq)):
		return true
	case q.Kind.TakesName():
		return r.admitClaim(s, seq)
	case q.Kind != wire.Run:
		return true
	case a.held, a.reason != nil && q.Redelivered: // What may have run cannot be rejected.
		return false
	case a.reason != nil:
		r.reject(s, seq, a.cause, a.reason)
		return true
	case (s.released || a.waiting.Len() == 0) && a.take(now):
		s.released = false
		return true
	}
	r.wait(s)
	return false
}

// admitClaim keeps a blocked terminal from taking a name, which would fence its holder.
// A halt or a limit does not apply, since a claim runs no handler.
func (r *Relay) admitClaim(s *stream, seq wire.Seq) bool {
	if blocked := s.terminal.admission.blocked; blocked != nil && !r.hold {
		r.reject(s, seq, wire.CauseBlock, blocked)
	}
	return !r.hold
}

// recall applies a new halt or block to the requests that have been admitted but
// have not left, as when the upstream is away.
func (r *Relay) recall(s *stream) {
	a, q := s.terminal.admission, &r.request
	left := max(s.back.Begun(), s.taken, s.requests.Base())
	if a.held {
		s.passed = min(s.passed, left)
	}
	if a.reason == nil {
		return
	}
	for seq := left + 1; seq <= s.passed; seq++ {
		switch {
		case s.isExempt(seq), !q.Decode(s.requests.Item(seq)):
		case q.Kind.TakesName():
			r.admitClaim(s, seq)
		case q.Kind == wire.Run && !q.Redelivered:
			r.reject(s, seq, a.cause, a.reason)
		}
	}
}

func (r *Relay) reject(s *stream, seq wire.Seq, cause wire.Cause, reason []byte) {
	r.counts.Rejected++
	r.request = wire.Request{Kind: wire.Reject, Cause: cause, Use: r.request.Use, Redelivered: r.request.Redelivered, Key: r.request.Key,
		Once: r.request.Once, Fingerprint: r.request.Fingerprint, Body: reason}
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

func (s *stream) isExempt(seq wire.Seq) bool {
	_, found := sort.Find(s.exempted.Len(), func(i int) int { return cmp.Compare(seq, *s.exempted.At(i)) })
	return found
}

// holding reports whether the primary keeps some of the stream's requests back.
func (r *Relay) holding(s *stream) bool { return s.passed < s.requests.Have() && r.primary() }
