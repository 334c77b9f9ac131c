package receiver

import (
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A history is what the past says about a request that may have run before, or that
// has an idempotency key. The zero value lets it run.
type history struct {
	wait  bool // Nothing can be said yet.
	known bool // The request has this outcome, and does not run.
	kind  wire.AnswerKind
	cause wire.Cause
	body  []byte
}

func known(kind wire.AnswerKind, body string) history {
	return history{known: true, kind: kind, body: []byte(body)}
}

const (
	keyReused   = "its idempotency key has been used for a request with other content"
	notRepeated = "it may have been sent before a failover, and was not sent again"
)

// lookBack decides on the stream's next request. If that is to run under a key, the attempt starts here.
func (m *Machine) lookBack(d *Delivery) (h history) {
	runs := d.Kind == wire.Run
	if runs && d.Redelivered {
		h = m.authority.elsewhere(d)
	}
	if h.wait {
		return h
	}
	var r idempotency.Request
	if d.Once {
		r, d.Scope = m.describe(d.Stream, d.Seq, &d.Request)
	}
	if runs && d.Once && !h.known {
		h = m.lookUpKey(d, r)
	}
	if runs && d.Redelivered && !h.wait && !h.known && !m.authority.takesRepeats() {
		h = known(wire.Unknown, notRepeated)
	}
	switch {
	case !d.Once || h.wait:
	case h.known || !runs:
		m.authority.skipped(r.ID)
	default:
		d.Stream.startAttempt(d.Seq, m.keys.Start(m.now, r))
	}
	return h
}

// lookUpKey flags d as Redelivered if another attempt under its key may have run.
func (m *Machine) lookUpKey(d *Delivery, r idempotency.Request) history {
	use, body := m.keys.Look(r)
	// The doubt comes before any wait, so that no other request finds the key free meanwhile.
	if d.Redelivered && use != idempotency.Replied {
		m.keys.Doubt(m.now, r)
	}
	switch {
	case use == idempotency.Replied:
		return known(wire.Replied, body)
	case use == idempotency.Running, m.authority.keyInFlux(r, use):
		return history{wait: true}
	case use == idempotency.Unknown:
		return known(wire.Unknown, body)
	}
	switch {
	case use == idempotency.Conflict && d.Redelivered:
		return known(wire.Unknown, "it may have run before, and "+keyReused)
	case use == idempotency.Conflict:
		return history{known: true, kind: wire.Rejected, cause: wire.CauseKeyReused, body: []byte(keyReused)}
	}
	d.Redelivered = d.Redelivered || use == idempotency.Doubtful
	return history{}
}

// describe returns the table's view of one of a stream's requests, and the scope of its key.
func (m *Machine) describe(s *Stream, seq wire.Seq, q *wire.Request) (idempotency.Request, string) {
	return m.keys.Resolve(s.owner, s.terminal, s.header.Stream, seq, q)
}

func (s *Stream) startAttempt(seq wire.Seq, a idempotency.Attempt) {
	if s.attempts == nil {
		s.attempts = map[wire.Seq]idempotency.Attempt{}
	}
	s.attempts[seq] = a
}

// endAttempt stores a request's outcome under its key, if it has one, or frees the key.
func (m *Machine) endAttempt(s *Stream, seq wire.Seq, kind wire.AnswerKind, body []byte, freesKey bool) {
	a, ok := s.attempts[seq]
	if !ok {
		return
	}
	delete(s.attempts, seq)
	if freesKey {
		m.keys.Free(m.now, a)
	} else {
		m.keys.Settle(m.now, a, kind, body)
	}
	m.learned = true
}

// park sets a stream aside until more is known about its next request.
func (m *Machine) park(s *Stream) {
	s.isParked = true
	m.parked.Push(s)
}

// unpark has each parked stream look again, if anything has been learned.
func (m *Machine) unpark() {
	if !m.learned {
		return
	}
	m.learned = false
	for m.parked.Len() > 0 {
		s := m.parked.Pop()
		s.isParked = false
		m.schedule(s)
	}
}
