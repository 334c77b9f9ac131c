package receiver

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A Delivery is a request for the handler. Its slices are valid until it is answered.
type Delivery struct {
	Stream *Stream
	Seq    wire.Seq
	// Scope is whose Key it is: the name of a terminal with an issued key, or else empty.
	Scope string
	wire.Request
}

// deliverable reports whether the stream's next request may start. Unread
// answers push back here, since their size is not known until they are made.
func (m *Machine) deliverable(s *Stream) bool {
	held := s.answers.Bytes() + s.early.Bytes()
	return s.started < s.mayStart && s.ending == Live && s.challenge == 0 && !s.isParked && !m.paused &&
		(s.running == 0 || !m.opts.OneAtATime && s.started >= s.settled) &&
		(held == 0 || held < queues.WindowBytes && !s.load.answers.Crowded())
}

func (m *Machine) schedule(s *Stream) {
	if s.isReady || !m.deliverable(s) {
		return
	}
	switch {
	case s.claiming():
		s.isReady = true
		m.claims.Push(s)
	case s.load.waiting.Len() > 0:
		m.starve(s) // It must not overtake those that wait.
	default:
		s.isReady = true
		m.ready.push(s)
	}
}

// Ready reports whether it is worth calling Next.
func (m *Machine) Ready() bool {
	return m.claims.Len() > 0 || m.ready.len() > 0
}

// Next starts the next request that needs the handler. Streams take turns.
func (m *Machine) Next(d *Delivery) bool {
	for m.Ready() {
		var s *Stream
		isClaim := m.claims.Len() > 0
		if isClaim {
			s = m.claims.Pop()
		} else {
			s = m.ready.pop(m.now)
		}
		s.isReady = false
		if !m.deliverable(s) {
			continue
		}
		if !isClaim && !s.load.hasRoom() {
			m.starve(s)
			continue
		}
		if m.start(s, d) {
			return true
		}
	}
	return false
}

// start takes a stream's next request, and reports whether that needs the handler.
// Otherwise it has been answered, or the stream waits.
func (m *Machine) start(s *Stream, d *Delivery) bool {
	d.Stream, d.Seq, d.Scope = s, s.started+1, s.owner
	ok := d.Decode(s.requests.Item(d.Seq))
	d.Redelivered = d.Redelivered || d.Seq <= s.maybeRanThrough
	var past history
	unvouched := ok && m.unvouched(d)
	switch {
	case !ok:
	case unvouched:
		past.wait = m.awaitsVerdict(d)
	case m.authority.holdsBack(d):
		past.wait = true
	case d.Once || d.Redelivered:
		past = m.recall(d)
	}
	if past.wait {
		m.park(s)
		return false
	}
	s.started++
	s.running++
	s.load.running++
	m.running++
	if ok && d.Use != s.use {
		m.setUse(s, d.Use)
	}
	switch {
	case !ok || d.Kind == wire.Claim && (d.Seq > 1 || len(d.Body) == 0 || len(d.Body) > wire.MaxKey):
		m.reject(s, d.Seq, wire.CauseUnsupported, "the upstream does not understand this request")
	case unvouched:
		m.withhold(d, wire.CauseJournalReplaced, []byte(wire.JournalReplacedText))
	case d.Kind == wire.Finish:
		m.freeName(d)
	case d.Kind == wire.ListNames, d.Kind == wire.DeleteName:
		m.manageNames(d)
	case d.Kind == wire.Claim:
		m.claim(s, string(d.Body))
	case d.Kind == wire.Reject:
		m.withhold(d, d.Cause, d.Body)
	case past.known:
		m.counts.Remembered++
		m.answer(s, d.Seq, past.kind, cmp.Or(past.cause, handlersCause(past.kind)), past.body, false)
	default:
		m.counts.Delivered++
		m.mark(s, trace.Delivered, d.Seq)
		s.handled = d.Seq
		m.schedule(s)
		return true
	}
	return false
}

// Late answers a delivery whose deadline has passed, and reports whether it did.
// Otherwise it returns the time that is left. The delivery must have a deadline.
func (m *Machine) Late(now mono.Time, d *Delivery) (left time.Duration, late bool) {
	left = m.TimeLeft(now, d)
	if left < 0 {
		m.withhold(d, wire.CauseDeadline, []byte("its deadline had passed"))
	}
	return left, left < 0
}

// TimeLeft returns the least time that can be left until a delivery's deadline.
func (m *Machine) TimeLeft(now mono.Time, d *Delivery) time.Duration {
	return m.clockOf(d).Left(now, wire.Reading{Clock: d.Clock, Time: d.Deadline})
}

// clockOf returns the most direct estimate of the clock that a delivery's deadline is in.
func (m *Machine) clockOf(d *Delivery) *clock.Estimate {
	told := slices.IndexFunc(d.Stream.clocks, func(e clock.Estimate) bool { return e.Is(d.Clock) })
	switch {
	case m.clock.Is(d.Clock):
	case m.predecessorClock.Is(d.Clock):
		return &m.predecessorClock
	case told >= 0:
		return &d.Stream.clocks[told]
	}
	return &m.clock
}

// withhold answers a request without the handler.
func (m *Machine) withhold(d *Delivery, why wire.Cause, reason []byte) {
	kind, body := m.authority.withheld(d, why, reason)
	m.answer(d.Stream, d.Seq, kind, why, body, true)
}

// reject answers a request that the machine itself will not run.
func (m *Machine) reject(s *Stream, seq wire.Seq, why wire.Cause, reason string) {
	m.answer(s, seq, wire.Rejected, why, []byte(reason), true)
}

// handlersCause returns the cause that goes with an outcome of the handler's.
func handlersCause(kind wire.AnswerKind) wire.Cause {
	if kind == wire.Rejected {
		return wire.CauseHandler
	}
	return wire.CauseUnstated
}

// Answer settles a delivery. A second answer to one is ignored. If the request has
// an idempotency key, a rejection frees the key, and any other outcome is stored under it.
func (m *Machine) Answer(s *Stream, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	freesKey := false
	if kind != wire.Replied {
		kind, freesKey = m.authority.failed(s, seq, kind)
	}
	m.answer(s, seq, kind, handlersCause(kind), body, freesKey)
}

// AnswerRepeatable is Answer for an outcome after which a repeat under the same
// idempotency key may run, such as a server's "try again later".
func (m *Machine) AnswerRepeatable(s *Stream, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	m.answer(s, seq, kind, handlersCause(kind), body, true)
}

func (m *Machine) answer(s *Stream, seq wire.Seq, kind wire.AnswerKind, why wire.Cause, body []byte, freesKey bool) {
	if s.early.Holds(seq) {
		return
	}
	switch {
	case len(body) <= wire.MaxBody:
	case kind == wire.Replied:
		kind, body = wire.Unknown, fmt.Appendf(nil, "it ran, but its reply of %d bytes exceeds the limit of %d", len(body), wire.MaxBody)
	default:
		body = body[:wire.MaxBody]
	}
	if len(s.attempts) > 0 {
		m.endAttempt(s, seq, kind, body, freesKey)
	}
	m.settle(s, seq, kind, why, body)
	m.finish(s)
}

// settle stores an outcome. It joins the answers once those before it have.
func (m *Machine) settle(s *Stream, seq wire.Seq, kind wire.AnswerKind, why wire.Cause, body []byte) {
	m.mark(s, trace.Outcome(kind), seq)
	head := [...]byte{kind.Because(why)}
	if seq > s.early.Base()+1 {
		s.early.Set(seq, head[:], body)
		return
	}
	s.answers.Append(head[:], body)
	s.early.Free(seq)
	for seq < s.early.Have() {
		seq++
		s.answers.Append(nil, s.early.Item(seq))
		s.early.Free(seq)
	}
	if s.key != nil {
		var q wire.Request
		q.Decode(s.requests.Item(seq))
		s.lastKey = append(s.lastKey[:0], q.Key...)
	}
	s.requests.Free(seq)
}

func (m *Machine) finish(s *Stream) {
	s.running--
	s.load.running--
	m.running--
	m.store.changed(s)
	if s.ending != Live {
		m.retire(s)
	} else {
		m.authority.idle(s)
	}
	m.schedule(s)
}
