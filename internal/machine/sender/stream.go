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
	Claiming       // Its name.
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
	header   wire.StreamHeader
	state    State
	refusal  Refusal
	window   int
	handOver bool
	onChange func()

	requests, answers *queues.Ring
	link              *queues.Link

	read             wire.Acked // Handed to the caller.
	readBytes        int        // Of the requests whose outcomes are read, but not acknowledged.
	swept            wire.Seq   // The last answer at the last sweep.
	urgentlyAcked    wire.Seq   // The answers that the last urgent acknowledgement covered.
	bytesSinceUrgent int        // Bytes acknowledged since.
	handshakeAt      mono.Time
	tries            int
	isChanged        bool
	rollCall         wire.Challenge // The last one answered.

	name      string
	claimed   wire.Claimed
	inherited wire.Seq // The number of the last inherited outcome read.
}

// A Refusal is why a stream was refused.
type Refusal struct {
	Code   wire.Refusal
	Reason string
}

// Open starts a stream with at most window requests in flight. Advance calls
// onChange when the stream's state changes or it has results.
func (m *Machine) Open(now mono.Time, window int, onChange func()) *Stream {
	s := &Stream{
		m: m, window: window, onChange: onChange,
		header:   wire.StreamHeader{Stream: machine.RandomID(m.env.Rand)},
		requests: queues.NewRing(m.requests, 0), answers: queues.NewRing(m.answers, 0),
	}
	m.streams.Add(s.header.Stream, s)
	s.startHandshake(now)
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
	s.handOver = true
	return s
}

// Claimed returns what an open stream was told about its name.
func (s *Stream) Claimed() wire.Claimed { return s.claimed }

// ID returns the stream's id.
func (s *Stream) ID() wire.StreamID { return s.header.Stream }

// State returns the stream's state.
func (s *Stream) State() State { return s.state }

// Refusal says why the state is Refused.
func (s *Stream) Refusal() Refusal { return s.refusal }

// NextSeq returns the number that the next request will have.
func (s *Stream) NextSeq() wire.Seq { return s.number(s.requests.Have() + 1) }

func (s *Stream) number(seq wire.Seq) wire.Seq {
	if s.name == "" {
		return seq
	}
	return wire.NamedNumber(s.claimed.Next, seq)
}

// linked reports whether the stream has a ticket that is still good.
func (s *Stream) linked() bool { return s.state == Open || s.state == Claiming }

// Fits reports whether the window has room for so many requests and bytes. An
// empty window takes any that the caller has found to be within the limits.
// A request leaves it when its outcome is read: a caller that sends and reads in
// turn acknowledges only after its next send.
func (s *Stream) Fits(count, bytes int) bool {
	unread, held := int(s.requests.Have()-s.read.Outcomes), s.requests.Bytes()-s.readBytes
	// The last item may run over, or two of the largest could not overlap.
	return unread+count <= s.window && held < queues.WindowBytes && held+bytes <= queues.WindowBytes+wire.MaxItem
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
	if s.name != "" && s.claimed.Next == 0 {
		return 0, 0, nil, false
	}
	for s.read.Answers() < s.answers.Have() {
		item := s.answers.Item(s.read.Answers() + 1)
		if wire.IsOutcome(item) {
			s.read.Outcomes++
			if s.read.Outcomes <= s.requests.Have() {
				s.readBytes += len(s.requests.Item(s.read.Outcomes))
			}
			return wire.KindOf(item), s.number(s.read.Outcomes), item[1:], true
		}
		s.read.Events++
		if wire.KindOf(item) == wire.Inherited && len(item) > 1 {
			item = item[1:]
			if wire.IsOutcome(item) {
				s.inherited++
				return wire.KindOf(item), s.inherited, item[1:], true
			}
		}
		if wire.KindOf(item) == wire.Event { // A later release may have other kinds.
			return wire.Event, 0, item[1:], true
		}
	}
	if s.state == Refused && s.read.Outcomes < s.requests.Have() {
		s.read.Outcomes++
		return wire.Unknown, s.number(s.read.Outcomes), []byte(s.refusal.Reason), true
	}
	return 0, 0, nil, false
}

// Acknowledge lets everyone free what has been read. It returns when Advance must
// next be called at the latest.
func (s *Stream) Acknowledge(now mono.Time) mono.Time {
	if s.state != Open || s.read == s.header.Acked {
		return mono.Never
	}
	s.header.Acked, s.readBytes = s.read, 0
	s.bytesSinceUrgent += s.answers.Bytes()
	s.answers.Free(s.read.Answers())
	s.bytesSinceUrgent -= s.answers.Bytes()
	s.requests.Free(s.read.Outcomes)
	s.link.Freed(now)
	if s.bytesSinceUrgent < urgentBytes && s.read.Answers()-s.urgentlyAcked < urgentItems {
		s.link.SendReceiptSoon(now)
	} else {
		s.urgentlyAcked, s.bytesSinceUrgent = s.read.Answers(), 0
		s.link.Poll()
	}
	return s.m.hop.Next(now)
}

// Close acknowledges what has been read and ends the stream. Requests in flight
// may or may not run. What Read returned stays valid.
func (s *Stream) Close(now mono.Time) {
	switch s.state {
	case Open, Claiming:
		s.header.Acked = s.read
		s.link.Close()
		s.startHandshake(now)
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
	s.m.handshakes.Remove(s.header.Stream)
	s.state, s.header.Ticket = Open, ticket
	s.link = s.m.path.NewLink(&s.header, s.m.name, s.answers, s.requests)
	s.link.Freed(now) // Starts the keepalive.
	if s.name == "" {
		s.notify()
		return
	}
	s.state = Claiming
	s.Send(&wire.Request{Kind: wire.Claim, Body: []byte(s.name)})
}

func (s *Stream) onAnswers(now mono.Time) {
	s.notify()
	if s.state != Claiming {
		return
	}
	item := slices.Clone(s.answers.Item(1))
	if wire.KindOf(item) != wire.Replied || !s.claimed.Decode(item[1:]) {
		s.claimed = wire.Claimed{}
		s.m.env.Send(toNodes, wire.KindClose, &wire.Notice{StreamHeader: s.header})
		s.onRefused(Refusal{wire.RefusedFenced, string(item[1:])})
		return
	}
	s.state, s.read.Outcomes, s.inherited = Open, 1, s.claimed.Next-1-s.claimed.Unread
	s.Acknowledge(now)
}

func (s *Stream) onRefused(why Refusal) {
	if s.linked() {
		s.link.Close()
	}
	if s.state != Closed {
		s.state, s.refusal = Refused, why
	}
	s.forget()
}

func (s *Stream) forget() {
	s.m.streams.Remove(s.header.Stream)
	s.m.handshakes.Remove(s.header.Stream)
	s.notify()
}

func (s *Stream) startHandshake(now mono.Time) {
	s.handshakeAt, s.tries, s.m.handshakeAt = now, 0, now
	s.m.handshakes.Add(s.header.Stream, s)
}

// sendHandshake sends the open or the close, if it is due.
func (s *Stream) sendHandshake(now mono.Time) {
	m := s.m
	if now >= s.handshakeAt {
		kind := wire.KindOpen
		if s.state == Closed {
			kind = wire.KindClose
			if s.tries >= closeTries {
				s.forget()
				return
			}
		}
		m.notice = wire.Notice{StreamHeader: s.header, Terminal: m.name, HandOver: s.handOver}
		m.env.Send(toNodes, kind, &m.notice)
		s.handshakeAt = now.Add(m.path.Backoff(s.tries))
		s.tries++
	}
	m.handshakeAt = min(m.handshakeAt, s.handshakeAt)
}

// sweep gives back the memory of a stream that has fallen idle.
func (s *Stream) sweep() {
	if s.swept == s.answers.Have() {
		s.requests.Trim()
		s.answers.Trim()
	}
	s.swept = s.answers.Have()
}

func (s *Stream) notify() {
	if !s.isChanged {
		s.isChanged = true
		s.m.changed.Push(s)
	}
}
