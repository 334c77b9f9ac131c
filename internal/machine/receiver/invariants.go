package receiver

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/queues"
)

// Audit checks the invariants of an upstream. It is for tests, and is no method so
// that the linker always leaves it out of programs.
func Audit(a *queues.Audit, m *Machine) {
	running, charged := 0, m.streams.Len()
	rings := func(s *Stream) {
		a.Ring(&s.requests)
		a.Ring(&s.early)
		a.Ring(&s.answers)
		running += s.running
	}
	for s := range m.streams.All() {
		rings(s)
		a.Link(&s.link)
		auditStream(a, m, s)
	}
	for s := range m.names.All() {
		if s.ending != Live {
			rings(s)
			charged += min(s.running, 1)
		}
	}
	if pooled := count(&m.ready.round, nil); pooled != m.ready.backlogged.Len() {
		a.Failf("%d backlogged streams have %d turns", m.ready.backlogged.Len(), pooled)
	}
	a.Path(m.path)
	a.Hop(m.hop)
	// A stream that has ended keeps its memory while a handler runs, and then only
	// that handler knows of it. The pools can be summed when there is no such stream.
	switch {
	case running == m.running:
		a.Pool(m.requests)
		a.Pool(m.answers)
		if m.streamLimit.Used() != charged || m.nameLimit.Used() != m.names.Len() {
			a.Failf("terminals are charged for %d of %d streams, and %d of %d names", m.streamLimit.Used(), charged, m.nameLimit.Used(), m.names.Len())
		}
	case running > m.running:
		a.Failf("the streams have %d requests running, and the machine counts %d", running, m.running)
	}
}

// AuditReplica is Audit for a replica. It returns the number of live streams.
func AuditReplica(a *queues.Audit, r *Replica) (streams int) {
	m, unread := r.m, 0
	rings := func(s *Stream) {
		a.Ring(&s.requests)
		a.Ring(&s.early)
		a.Ring(&s.answers)
		unread += s.answers.Bytes()
	}
	for s := range m.streams.All() {
		rings(s)
		a.Ascending("Acked.Outcomes, started, requests.Have", s.header.Acked.Outcomes, s.started, s.requests.Have())
		a.Equal("requests.Base, started", s.requests.Base(), s.started)
		a.Equal("Acked.Answers, answers.Base", s.header.Acked.Answers(), s.answers.Base())
	}
	for s := range m.names.All() {
		if s.ending != Live {
			rings(s)
		}
	}
	a.Pool(m.requests)
	a.Pool(m.answers)
	if m.running != 0 || m.Ready() || m.parked.Len() > 0 {
		a.Failf("a replica has requests that run or wait by themselves")
	}
	if m.dirty.Len() == 0 && r.unread.Used() != unread || m.nameLimit.Used() != m.names.Len() {
		a.Failf("terminals are charged for %d of %d bytes of answers, and %d of %d names", r.unread.Used(), unread, m.nameLimit.Used(), m.names.Len())
	}
	return m.streams.Len()
}

func auditStream(a *queues.Audit, m *Machine, s *Stream) {
	acked := s.header.Acked
	a.Ascending("Acked.Outcomes, requests.Base, started, mayStart, requests.Have",
		acked.Outcomes, s.requests.Base(), s.started, max(s.mayStart, acked.Outcomes), s.requests.Have())
	a.Equal("requests.Base, early.Base", s.requests.Base(), s.early.Base())
	a.Equal("Acked.Answers, answers.Base", acked.Answers(), s.answers.Base())
	a.Ascending("answers.Base, mayConfirm, answers.Have", s.answers.Base(), s.mayConfirm, s.answers.Have())
	unanswered := 0
	for seq := s.early.Base() + 1; seq <= s.started; seq++ {
		if !s.early.Holds(seq) {
			unanswered++
		}
	}
	if unanswered != s.running {
		a.Failf("a stream counts %d requests running, and %d have started and have no outcome", s.running, unanswered)
	}
	places := count(&m.ready.round, s) + count(&m.ready.backlogged, s) + count(&m.claims, s)
	ready := s.isReady && places == 1 || !s.isReady && places == 0
	if !ready || !queues.Flagged(s.isDirty, &m.dirty, s) {
		a.Failf("a stream's flags (ready: %t, dirty: %t) do not match the machine's queues", s.isReady, s.isDirty)
	}
}

func count(q *container.FIFO[*Stream], s *Stream) (n int) {
	for i := range q.Len() {
		if *q.At(i) == s {
			n++
		}
	}
	return n
}
