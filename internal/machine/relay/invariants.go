package relay

import (
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// Audit checks the invariants of a relay. It is for tests, and is no method so
// that the linker always leaves it out of programs.
func Audit(a *queues.Audit, r *Relay) {
	for s := range r.streams.All() {
		a.Ring(&s.requests)
		a.Ring(&s.answers)
		a.Link(&s.front)
		a.Link(&s.back)
		auditCursors(a, s)
		if admission := s.terminal.admission; s.waiting && (!admission.busy || !queues.Flagged(true, &admission.waiting, s)) {
			a.Failf("a stream waits for an admission that will never release it")
		}
	}
	streams := 0
	for t := range r.terminals.All() {
		a.Path(t.path)
		streams += t.Streams
	}
	if streams != r.streams.Len() {
		a.Failf("the terminals count %d streams, and the relay has %d", streams, r.streams.Len())
	}
	a.Path(r.upstream)
	a.Hop(r.front)
	a.Hop(r.back)
	a.Pool(r.requests)
	a.Pool(r.answers)
}

func auditCursors(a *queues.Audit, s *stream) {
	acked := s.header.Acked
	a.Equal("Acked.Answers, answers.Base", acked.Answers(), s.answers.Base())
	a.Ascending("answers.Base, scanned, answers.Have", s.answers.Base(), s.scanned, s.answers.Have())
	a.Equal("confirmed, requests.Base", s.confirmed, s.requests.Base())
	a.Ascending("passed, requests.Have", s.passed, s.requests.Have())
	a.Ascending("processed, requests.Have", s.processed, s.requests.Have())
	outcomes := acked.Outcomes
	for seq := s.answers.Base() + 1; seq <= min(s.scanned, s.answers.Have()); seq++ {
		if wire.IsOutcome(s.answers.Item(seq)) {
			outcomes++
		}
	}
	a.Equal("confirmed, the outcomes up to scanned", s.confirmed, outcomes)
}

// Holds reports whether a relay has a request that lacks an outcome. It is for tests.
func Holds(r *Relay, id wire.StreamID, seq wire.Seq) bool {
	s := r.streams.Get(id)
	return s != nil && s.requests.Base() < seq && seq <= s.requests.Have()
}
