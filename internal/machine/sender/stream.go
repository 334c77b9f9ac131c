package sender

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// State is where a stream is in its life.
type State int

// States.
const (
	Opening  State = iota
	Claiming       // It is claiming its name.
	Open
	Refused // It was refused at its open, or later. What has come can still be read.
	Closed
)

// A Stream is an ordered sequence of requests, and their outcomes.
type Stream struct {
	m        *Machine
	end      *End
	state    State
	refusal  Refusal
	window   int
	use      wire.Use
	onChange func()

	readBytes int        // This is the size of the requests whose outcomes are read, but not acknowledged.
	cause     wire.Cause // It belongs to the outcome that was read last.
	announced wire.Seq   // This is the last answer that onChange was called for.
	isChanged bool

	name      string
	claimed   wire.Claimed
	inherited wire.Seq // The last inherited outcome that was read had this number.
}

// A Refusal is why a stream was refused.
type Refusal struct {
	Code   wire.Refusal
	Reason string
	// OfClaim means that the stream opened, and its claim was rejected for the Cause.
	OfClaim bool
	Cause   wire.Cause
}

// Open starts a stream with at most window requests in flight. Advance calls
// onChange when the stream's state changes or it has results.
func (m *Machine) Open(now mono.Time, window int, onChange func()) *Stream {
	s := &Stream{m: m, window: window, onChange: onChange}
	s.end = m.uplink.NewEnd(wire.StreamHeader{Stream: m.env.Terminal.Stream(machine.RandomID(m.env.Rand))}, nil, (*streamOwner)(s))
	s.end.Open()
	return s
}

// Resume is Open for a stream that takes a name over from the one before it.
// With no name it is just Open.
func (m *Machine) Resume(now mono.Time, name string, window int, onChange func()) *Stream {
	s := m.Open(now, window, onChange)
	s.name = name
	return s
}

// HandOver is Open for a stream whose requests end, with an empty reply, once a
// quorum has accepted them.
func (m *Machine) HandOver(now mono.Time, window int, onChange func()) *Stream {
	s := m.Open(now, window, onChange)
	s.end.handOver, s.use = true, wire.HandedOver
	return s
}

// UseForCalls marks a stream that has sent nothing yet as one that carries calls.
func (s *Stream) UseForCalls() { s.use = wire.Calls }

// Claimed returns what an open stream was told about its name.
func (s *Stream) Claimed() wire.Claimed { return s.claimed }

// MayFinish reports whether the stream has a name, and every outcome has been read.
func (s *Stream) MayFinish() bool {
	return s.name != "" && s.inherited == s.claimed.Next-1 && s.end.read.Outcomes == s.end.Requests.Have()
}

// ID returns the stream's id.
func (s *Stream) ID() wire.StreamID { return s.end.header.Stream }

// State returns the stream's state.
func (s *Stream) State() State { return s.state }

// Refusal says why the state is Refused.
func (s *Stream) Refusal() Refusal { return s.refusal }

// NextSeq returns the number that the next request will have.
func (s *Stream) NextSeq() wire.Seq { return s.number(s.end.Requests.Have() + 1) }

func (s *Stream) number(seq wire.Seq) wire.Seq {
	if s.name == "" {
		return seq
	}
	return wire.NamedNumber(s.claimed.Next, seq)
}

// Fits reports whether the window has room for so many requests and bytes. An
// empty window takes any that the caller has found to be within the limits.
// A request leaves it when its outcome is read: a caller that sends and reads in
// turn acknowledges only after its next send.
func (s *Stream) Fits(count, bytes int) bool {
	unread, held := int(s.end.Requests.Have()-s.end.read.Outcomes), s.end.Requests.Bytes()-s.readBytes
	// The last item may run over, or two of the largest could not overlap.
	return unread+count <= s.window && held < queues.WindowBytes && held+bytes <= queues.WindowBytes+wire.MaxItem
}

// Send numbers a request that Fits in an open stream. From here on it cannot be
// taken back, or it would leave a gap.
func (s *Stream) Send(q *wire.Request) {
	q.Use = s.use
	s.m.head = q.AppendHead(s.m.head[:0])
	s.end.Requests.Append(s.m.head, q.Body)
	s.end.Offer(s.end.Requests.Have())
}

// Read returns the next outcome or event; seq is zero for an event. The body is
// valid until Acknowledge.
func (s *Stream) Read() (kind wire.AnswerKind, seq wire.Seq, body []byte, ok bool) {
	if s.name != "" && s.claimed.Next == 0 {
		return 0, 0, nil, false
	}
	e := s.end
	for item := e.Next(); item != nil; item = e.Next() {
		if wire.IsOutcome(item) {
			if e.read.Outcomes <= e.Requests.Have() {
				s.readBytes += len(e.Requests.Item(e.read.Outcomes))
			}
			s.cause = wire.CauseOf(item)
			return wire.KindOf(item), s.number(e.read.Outcomes), item[1:], true
		}
		if wire.KindOf(item) == wire.Inherited && len(item) > 1 {
			item = item[1:]
			if wire.IsOutcome(item) {
				s.inherited++
				s.cause = wire.CauseOf(item)
				return wire.KindOf(item), s.inherited, item[1:], true
			}
		}
		if wire.KindOf(item) == wire.Event { // A later release may have other kinds.
			return wire.Event, 0, item[1:], true
		}
	}
	if s.state == Refused && e.read.Outcomes < e.Requests.Have() {
		e.read.Outcomes++
		return wire.Unknown, s.number(e.read.Outcomes), []byte(s.refusal.Reason), true
	}
	return 0, 0, nil, false
}

// Cause returns the cause of the rejection that Read has just returned.
func (s *Stream) Cause() wire.Cause { return s.cause }

// Acknowledge lets everyone free what has been read. It returns when Advance must
// next be called at the latest.
func (s *Stream) Acknowledge(now mono.Time) mono.Time {
	e := s.end
	if s.state != Open || e.read == e.header.Acked {
		return mono.Never
	}
	s.readBytes = 0
	e.Acknowledge(now, e.read)
	return s.m.uplink.hop.Next(now)
}

// Close acknowledges what has been read and ends the stream. Requests in flight
// may or may not run. What Read returned stays valid.
func (s *Stream) Close(now mono.Time) {
	e := s.end
	switch s.state {
	case Open, Claiming:
		e.Close(e.header.Ticket, e.read)
	case Opening:
		e.Drop()
		s.notify()
	default:
	}
	s.state = Closed
	e.Requests.Release()
	e.Answers.Abandon()
}

// Abort is Close, but acknowledges nothing more.
func (s *Stream) Abort(now mono.Time) {
	if s.state == Open {
		s.end.read = s.end.header.Acked
	}
	s.Close(now)
}

// A streamOwner is a Stream as its End sees it, so that callers do not see these methods.
type streamOwner Stream

func (o *streamOwner) OnTicket(_ mono.Time, ticket wire.Ticket) {
	s := (*Stream)(o)
	s.end.Link(ticket)
	if s.name == "" {
		s.state = Open
		s.notify()
		return
	}
	s.state = Claiming
	s.Send(&wire.Request{Kind: wire.Claim, Body: []byte(s.name)})
}

func (o *streamOwner) OnSegment(now mono.Time, _ wire.Acked) {
	s := (*Stream)(o)
	if s.announced == s.end.Answers.Have() {
		return
	}
	s.announced = s.end.Answers.Have()
	s.notify()
	if s.state == Claiming {
		s.onClaimed(now)
	}
}

func (o *streamOwner) OnRefused(why wire.Refusal) {
	(*Stream)(o).refuse(Refusal{Code: why, Reason: why.String()})
}

func (o *streamOwner) OnClosed() { (*Stream)(o).notify() }

func (s *Stream) onClaimed(now mono.Time) {
	e := s.end
	item := slices.Clone(e.Answers.Item(1))
	if wire.KindOf(item) != wire.Replied || !s.claimed.Decode(item[1:]) {
		s.claimed = wire.Claimed{}
		s.m.uplink.sendNotice(wire.KindClose, wire.Notice{StreamHeader: e.header})
		s.refuse(Refusal{Reason: string(item[1:]), OfClaim: true, Cause: wire.CauseOf(item)})
		return
	}
	s.state, e.read.Outcomes, s.inherited = Open, 1, s.claimed.Next-1-s.claimed.Unread
	s.Acknowledge(now)
}

func (s *Stream) refuse(why Refusal) {
	s.end.Drop()
	s.state, s.refusal = Refused, why
	s.notify()
}

func (s *Stream) notify() {
	if !s.isChanged {
		s.isChanged = true
		s.m.changed.Push(s)
	}
}
