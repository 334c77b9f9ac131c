package receiver

import (
	"errors"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ErrNoEvents is why a connector cannot push an event: no other node would know
// of it, so it could be neither repeated nor kept from repeating.
var ErrNoEvents = errors.New("a connector cannot push events")

// Connector holds the options of a machine that a node embeds. Another node may
// run the same request at any time, so this machine is not the one that decides.
type Connector struct {
	// Adopt takes up streams with an unknown ticket instead of refusing them.
	Adopt bool
	// PureRejections says that the handler rejects by the request alone, and so on
	// every node alike. Otherwise its rejections are reported as unknown.
	PureRejections bool
}

// adoption is a stream's standing with a connector.
type adoption struct {
	round wire.Round // The highest heard.
	// challenge is the roll call that must be answered before any request starts.
	challenge wire.Challenge
	settled   wire.Seq   // Up to here, the terminal or the relay holds an outcome.
	acked     wire.Acked // The terminal's, which may be beyond our answers.
	handled   wire.Seq   // The last request given to the handler.
}

// adopt makes sure of seg's stream, and reports whether there is room for it.
func (m *Machine) adopt(now mono.Time, seg *wire.Segment) bool {
	s := m.streams.Get(seg.Stream)
	if s != nil && s.header.Ticket != seg.Ticket {
		// We answered its open too, but the terminal took another node's ticket.
		m.end(s, Closed)
		s = nil
	}
	if s == nil {
		// The slack is for streams that two nodes have opened, each within the limit.
		if m.streams.Len() >= 2*m.env.Config.Limits.Streams {
			return false
		}
		s = m.open(wire.StreamHeader{Stream: seg.Stream, Ticket: seg.Ticket, Acked: seg.Acked}, string(seg.Terminal))
		m.suspend(s)
	}
	if seg.Round > s.round {
		s.round = seg.Round
		m.suspend(s)
	}
	if s.challenge != 0 {
		m.env.Send(toNodes, wire.KindRollCall, &wire.RollCall{Stream: seg.Stream, Ticket: seg.Ticket, Epoch: seg.Epoch, Challenge: s.challenge})
	}
	if seg.Acked.Answers() > s.acked.Answers() {
		s.acked = seg.Acked
	}
	s.settled = max(s.settled, seg.Acked.Outcomes)
	if held := seg.Receipt.Have.Seq; seg.HasReceipt && held > seg.Acked.Answers() {
		s.settled = max(s.settled, held-1-seg.Acked.Events) // What the relay overheard.
	}
	if m.catchUp(s) {
		s.link.Freed(now)
	}
	return true
}

func (m *Machine) suspend(s *Stream) {
	if s.challenge == 0 {
		s.challenge = wire.Challenge(m.env.Rand.Uint64() | 1)
	}
}

func (m *Machine) onRollCallReply(body []byte) {
	var call wire.RollCall
	if !call.Decode(body) {
		m.counts.Malformed++
		return
	}
	s := m.streams.Get(call.Stream)
	if s == nil || s.challenge == 0 || call.Challenge != s.challenge || call.Round < s.round {
		return
	}
	s.challenge, s.round = 0, call.Round
	s.maybeRanThrough, s.settled = max(s.maybeRanThrough, call.Newest), max(s.settled, call.Held)
	m.catchUp(s)
	m.schedule(s)
}

// catchUp passes over the requests that another node has answered, and reports
// whether there were any. Their places are kept by unknown outcomes, which reach
// the terminal only if the relay forgets the true ones before it has passed them on.
func (m *Machine) catchUp(s *Stream) bool {
	if s.running > 0 || s.started >= s.settled {
		return false
	}
	if s.acked.Outcomes > s.started {
		s.started, s.header.Acked = s.acked.Outcomes, s.acked
		s.answers.Free(s.acked.Answers())
	}
	for ; s.started < s.settled; s.started++ {
		s.answers.Append([]byte{byte(wire.Unknown)}, []byte("its outcome was lost in a failover"))
	}
	s.requests.Free(s.started)
	s.early.Free(s.started)
	m.changed(s)
	return true
}

// Resign starts no more requests, for good. The machine must then get no input
// but the answers of the calls that are running.
func (m *Machine) Resign() {
	for s := range m.streams.All() {
		m.suspend(s)
	}
}

// lateAtConnector answers a request whose deadline has passed. That is no
// rejection: a node whose clock is behind may yet run it, or one ran it in time.
func (m *Machine) lateAtConnector(d *Delivery) {
	m.Answer(d.Stream, d.Seq, wire.Unknown, []byte("its deadline had passed, so this node did not send it"))
}

// unbinding reports whether an outcome is a rejection that another node's
// connector need not agree with.
func (m *Machine) unbinding(s *Stream, seq wire.Seq, kind wire.AnswerKind) bool {
	c := m.opts.Connector
	return kind == wire.Rejected && c != nil && !c.PureRejections && seq == s.handled
}
