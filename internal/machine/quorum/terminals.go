package quorum

import (
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/wire"
)

// This file is the leader's side towards terminals: it issues their tickets,
// passes their requests to the relay, and gives the relay their answers.

// The relaySink passes the relay's calls to the leader.
type relaySink struct{ m *Machine }

func (relaySink) UsesHop() bool { return false }

func (r relaySink) Admits(from wire.Address, header *wire.StreamHeader) bool {
	return r.m.leader.admits(from, header)
}

func (r relaySink) Attach(h relay.StreamHandle) { r.m.state.streams.Get(h.ID()).led.handle = h }

func (r relaySink) Notify(id wire.StreamID) {
	if s := r.m.state.streams.Get(id); s != nil && s.led != nil {
		r.m.leader.notify(s.led)
	}
}

// terminalHeader returns the stream's id with the ticket that its terminal holds.
func (l *leader) terminalHeader(s *stream) wire.StreamHeader {
	return wire.StreamHeader{Stream: s.id, Ticket: wire.Ticket{Incarnation: l.m.state.incarnation, Number: s.ticketNumber}}
}

func (l *leader) sendNotice(to wire.Address, kind wire.Kind, header wire.StreamHeader, why wire.Refusal) {
	if to != wire.Everyone {
		l.m.Send(toTerminal(to), kind, &wire.Notice{StreamHeader: header, Epoch: l.m.epoch(), Return: to, Refusal: why, Clock: l.m.upstream.Clock(l.m.now)})
	}
}

func (l *leader) onOpen(from wire.Address, n *wire.Notice) {
	st := &l.m.state
	account := l.streamLimit.For(string(n.Terminal))
	switch s := st.streams.Get(n.Stream); {
	case s != nil:
		s.led.heard = l.m.now
		l.sendNotice(from, wire.KindOpened, l.terminalHeader(s), 0)
		l.m.sendVoucher(from)
	case l.opening.Get(n.Stream) != nil:
	// An operator's retry takes a stream whatever its terminal's share, so the total is checked too.
	case !account.Fits(1), st.streams.Len()+l.opening.Len() >= l.m.Config.Limits.Streams:
		l.sendNotice(from, wire.KindRefused, n.StreamHeader, wire.RefusedStreams)
	default:
		account.Add(1)
		l.opening.Add(n.Stream, &from)
		l.add(&op{kind: opOpen, stream: n.Stream, flag: n.HandOver, data: n.Terminal})
	}
}

// confirmOpen gives the terminal its ticket, once the open is committed.
func (l *leader) confirmOpen(s *leaderStream) {
	if asker := l.opening.Get(s.id); asker != nil {
		l.opening.Remove(s.id)
		s.accounts.streams.Add(-1) // The stream itself is charged from here on.
		l.sendNotice(*asker, wire.KindOpened, l.terminalHeader(s.stream), 0)
		l.m.sendVoucher(*asker)
	}
}

// lookUp returns the stream that a terminal names, if that still takes part in it.
func (l *leader) lookUp(from wire.Address, header wire.StreamHeader) *leaderStream {
	st := &l.m.state
	s := st.streams.Get(header.Stream)
	switch {
	case s != nil && !s.detached && l.terminalHeader(s).Ticket == header.Ticket:
		s.led.address, s.led.heard = from, l.m.now
		if !s.led.detaching {
			return s.led
		}
	// A ticket with a higher number is not refused, because a later leader may have issued it.
	case header.Ticket.Incarnation != st.incarnation || header.Ticket.Number <= st.opened:
		l.sendNotice(from, wire.KindRefused, wire.StreamHeader{Stream: header.Stream, Ticket: header.Ticket}, wire.RefusedUnknown)
	}
	return nil
}

// admits reports whether a terminal's segment is for the relay.
func (l *leader) admits(from wire.Address, header *wire.StreamHeader) bool {
	s := l.lookUp(from, *header)
	if s != nil && (s.handOver && !s.rejecting && header.Acked.Outcomes > s.proposed || !l.destination.admits(s, header.Acked)) {
		l.detach(s) // Every node has lost requests that it held in memory. A gap must not pass unseen.
		return false
	}
	return s != nil
}

func (l *leader) onClose(from wire.Address, n *wire.Notice) {
	if s := l.lookUp(from, n.StreamHeader); s != nil {
		l.destination.onClose(s, n.Acked)
	}
}

// detachSilent detaches the streams whose terminals have not been heard for too long.
func (l *leader) detachSilent() {
	for s := range l.m.state.streams.All() {
		if !s.led.handle.Gone() {
			s.led.heard = max(s.led.heard, s.led.handle.Vouched())
		}
		if !s.led.detaching && l.m.now.Sub(s.led.heard) > l.m.Config.Upstream.StreamTimeout {
			s.led.detaching = true
			l.add(&op{kind: opDetach, stream: s.id, flag: true})
		}
	}
}

func (l *leader) detach(s *leaderStream) {
	s.detaching = true
	l.add(&op{kind: opDetach, stream: s.id})
}

// confirmDetach tells the terminal that its stream is over, once that is committed.
func (l *leader) confirmDetach(s *leaderStream) {
	if s.address == wire.Everyone {
		return
	}
	l.sendNotice(s.address, wire.KindRefused, l.terminalHeader(s.stream), l.refusalOf(s))
	s.address = wire.Everyone
	if !s.handle.Gone() {
		s.handle.Drop()
	}
}

// answer gives the relay what the terminal is due. Unless that is acceptances, passOn adds it.
func (l *leader) answer(s *leaderStream, passOn func(*leaderStream)) {
	if !s.attached() {
		return
	}
	if s.handOver {
		answerHandOver(s)
	} else {
		s.handle.Acknowledge(s.acked)
		passOn(s)
	}
	s.handle.Confirm(l.m.now)
}

var (
	accepted       = []byte{byte(wire.Replied)}
	afterRejection = rejection{wire.CauseEarlierRejected, []byte("an earlier request of this hand-over was rejected")}
)

// answerHandOver answers for the quorum itself, since the terminal does not wait for the upstream.
func answerHandOver(s *leaderStream) {
	h := s.handle
	for h.Answered() < s.last {
		h.Answer(accepted, nil)
	}
	_, passed := h.Passed()
	for s.rejection.set() && h.Answered() < passed {
		why := afterRejection
		if h.Answered() == s.last {
			why = s.rejection
		}
		h.Answer([]byte{wire.Rejected.Because(why.cause)}, why.reason)
	}
}
