package terminal

import (
	"github.com/understudy-ha/understudy/internal/core"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// State is where a stream is in its life.
type State int

// States.
const (
	Opening State = iota
	Open
	Refused // At its open, or later. What has come can still be read.
	Closed
)

// Acknowledgements of this much go at once and for sure, since the upstream may
// be waiting for the room.
const (
	urgentBytes = queues.WindowBytes / 4
	urgentItems = queues.MaxWindow / 4
)

// A Stream is an ordered sequence of requests, and their outcomes.
type Stream struct {
	m        *Machine
	subject  wire.Subject
	state    State
	refusal  wire.Refusal
	window   int
	onChange func()

	requests, answers *queues.Ring
	link              *queues.Link

	read      wire.Acked // Handed to the caller.
	told      wire.Seq   // The answers that the last urgent acknowledgement covered.
	untold    int        // Bytes acknowledged since.
	askAt     mono.Time
	tries     int
	isChanged bool
	rollCall  wire.Challenge // The last one answered.
}

// Open starts a stream with at most window requests in flight. Advance calls
// onChange when the stream's state changes or it has results.
func (m *Machine) Open(now mono.Time, window int, onChange func()) *Stream {
	s := &Stream{
		m: m, window: window, onChange: onChange,
		subject:  wire.Subject{Stream: core.RandomID(m.env.Rand)},
		requests: queues.NewRing(m.requests, 0), answers: queues.NewRing(m.answers, 0),
	}
	m.streams.Add(s.subject.Stream, s)
	s.startAsking(now)
	return s
}

// ID returns the stream's id.
func (s *Stream) ID() wire.StreamID { return s.subject.Stream }

// State returns the stream's state.
func (s *Stream) State() State { return s.state }

// Refusal says why the state is Refused.
func (s *Stream) Refusal() wire.Refusal { return s.refusal }

// NextSeq returns the number that the next request will have.
func (s *Stream) NextSeq() wire.Seq { return s.requests.Have() + 1 }

// Fits reports whether the window has room for so many requests and bytes. An
// empty window takes any that the caller has found to be within the limits.
func (s *Stream) Fits(count, bytes int) bool {
	return s.requests.Len()+count <= s.window && (s.requests.Len() == 0 || s.requests.Bytes()+bytes <= queues.WindowBytes)
}

// Send numbers a request that Fits in an open stream. From here on it cannot be
// taken back, or it would leave a gap.
func (s *Stream) Send(q *wire.Request) {
	s.m.head = q.AppendHead(s.m.head[:0])
	s.requests.Append(s.m.head, q.Body)
	s.link.Offer(s.requests.Have())
}

// Read returns the next outcome or event; seq is zero for an event. The body is
// valid until Acknowledge.
func (s *Stream) Read() (kind wire.AnswerKind, seq wire.Seq, body []byte, ok bool) {
	if next := s.read.Answers() + 1; next <= s.answers.Have() {
		item := s.answers.Item(next)
		if kind = wire.KindOf(item); kind == wire.Event {
			s.read.Events++
			return kind, 0, item[1:], true
		}
		s.read.Outcomes++
		return min(kind, wire.Unknown), s.read.Outcomes, item[1:], true
	}
	if s.state == Refused && s.read.Outcomes < s.requests.Have() {
		s.read.Outcomes++
		return wire.Unknown, s.read.Outcomes, []byte(s.refusal.String()), true
	}
	return 0, 0, nil, false
}

// Acknowledge lets everyone free what has been read, and opens the window by
// as much. It returns when Advance must next be called at the latest.
func (s *Stream) Acknowledge(now mono.Time) mono.Time {
	if s.state != Open || s.read == s.subject.Acked {
		return mono.Never
	}
	s.subject.Acked = s.read
	s.untold += s.answers.Bytes()
	s.answers.Free(s.read.Answers())
	s.untold -= s.answers.Bytes()
	s.requests.Free(s.read.Outcomes)
	s.link.Freed(now)
	if s.untold < urgentBytes && s.read.Answers()-s.told < urgentItems {
		s.link.Remind(now)
	} else {
		s.told, s.untold = s.read.Answers(), 0
		s.link.Poll()
	}
	return s.m.hop.Next(now)
}

// Close acknowledges what has been read and ends the stream. Requests in flight
// may or may not run. What Read returned stays valid.
func (s *Stream) Close(now mono.Time) {
	switch s.state {
	case Open:
		s.subject.Acked = s.read
		s.link.Close()
		s.startAsking(now)
	case Opening:
		s.forget()
	default:
	}
	s.state = Closed
	s.requests.Release()
	s.answers.Abandon()
}

// onOpened keeps the first ticket for good. A later one could come from a
// restarted upstream, which would run again what had already run.
func (s *Stream) onOpened(now mono.Time, ticket wire.Ticket) {
	s.m.asking.Remove(s.subject.Stream)
	s.state, s.subject.Ticket = Open, ticket
	s.link = s.m.path.NewLink(&s.subject, s.m.name, s.answers, s.requests)
	s.link.Freed(now) // Starts the keepalive.
	s.notify()
}

func (s *Stream) onRefused(why wire.Refusal) {
	if s.state == Open {
		s.link.Close()
	}
	if s.state != Closed {
		s.state, s.refusal = Refused, why
	}
	s.forget()
}

func (s *Stream) forget() {
	s.m.streams.Remove(s.subject.Stream)
	s.m.asking.Remove(s.subject.Stream)
	s.notify()
}

func (s *Stream) startAsking(now mono.Time) {
	s.askAt, s.tries, s.m.askAt = now, 0, now
	s.m.asking.Add(s.subject.Stream, s)
}

// ask sends the open or the close, if it is due.
func (s *Stream) ask(now mono.Time) {
	m := s.m
	if now >= s.askAt {
		kind := wire.KindOpen
		if s.state == Closed {
			if kind = wire.KindClose; s.tries >= closeTries {
				s.forget()
				return
			}
		}
		m.notice = wire.Notice{Subject: s.subject, Terminal: m.name}
		m.env.Send(toNodes, kind, &m.notice)
		s.askAt = now.Add(m.path.Backoff(s.tries))
		s.tries++
	}
	m.askAt = min(m.askAt, s.askAt)
}

func (s *Stream) notify() {
	if !s.isChanged {
		s.isChanged = true
		s.m.changed.Push(s)
	}
}
