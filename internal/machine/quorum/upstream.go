package quorum

import (
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// An upstreamLink carries one stream's accepted requests to the upstream. There the
// stream is the quorum's own, so the leader keeps it going as a terminal would. The
// difference is that the ticket is committed before it is used, so that the next
// leader can go on with it.
type upstreamLink struct {
	end       *sender.End // It is nil until there is a ticket, or a need for one.
	ownTicket bool        // No other leader has had the ticket.

	allowed    wire.Seq // This is the last sendLimit that the upstream is known to remember.
	passesStop wire.Seq // The requests up to here pass any halt or block.
	offered    wire.Seq // The upstream's present process was offered the requests up to here.
}

func (k *upstreamLink) linked() bool { return k.end != nil && k.end.Linked() }

// deliver sends the upstream what it may have.
func (l *leader) deliver(s *leaderStream) {
	if l.m.state.holds(s.stream) {
		return
	}
	if s.claim != "" && s.detaching {
		return
	}
	if s.end != nil {
		s.end.Acknowledge(l.m.now, s.acked)
	}
	if !s.linked() && !l.connect(s) {
		return
	}
	// How far requests may have gone is committed ahead of them, so that any leader
	// can tell which to flag.
	if !s.binding && s.sendLimit < s.acked.Outcomes+queues.MaxWindow {
		l.bind(s, s.ticket)
	}
	rejectWith, stopped := l.stopOf(s)
	l.loadRequests(s, stopped && !rejectWith.set())
	limit := min(s.end.Requests.Have(), l.witnessedLimit(s))
	if stopped {
		limit = min(limit, l.passStop(s, rejectWith))
	}
	limit = l.limitSuspects(s, limit)
	s.offered = max(s.offered, limit)
	s.end.Offer(limit)
}

// connect links the stream if it has a ticket, and otherwise asks for one.
func (l *leader) connect(s *leaderStream) (linked bool) {
	switch {
	case s.binding:
	case s.bound():
		l.endOf(s).Link(s.ticket)
		s.reader = s.end
		s.end.Poll()
		return true
	case s.end == nil && s.last > s.acked.Outcomes && l.m.upstream.Up():
		l.endOf(s).Open()
	}
	return false
}

// endOf returns the stream's sending end, which it makes if there is none.
func (l *leader) endOf(s *leaderStream) *sender.End {
	if s.end == nil {
		s.end = l.uplink.NewEnd(wire.StreamHeader{Stream: s.id, Acked: s.acked}, s.terminal, s)
	}
	return s.end
}

// OnTicket implements sender.Owner.
func (s *leaderStream) OnTicket(_ mono.Time, ticket wire.Ticket) {
	s.ownTicket = true
	s.leader.bind(s, ticket)
}

// OnSegment implements sender.Owner.
func (s *leaderStream) OnSegment(now mono.Time, acked wire.Acked) {
	// The last leader may have told the upstream more than it got committed.
	s.acked = later(s.acked, acked)
	s.end.Acknowledge(now, s.acked)
	s.leader.notify(s)
}

// OnRefused implements sender.Owner. What it ignores is refused again at the next try.
func (s *leaderStream) OnRefused(why wire.Refusal) {
	s.fenced = s.fenced || why == wire.RefusedFenced
	if s.linked() && !s.binding {
		s.leader.unbind(s)
	}
}

// OnClosed implements sender.Owner.
func (s *leaderStream) OnClosed() { s.leader.finishClosing(s) }

func (l *leader) bind(s *leaderStream, ticket wire.Ticket) {
	s.binding = true
	l.proposeDone(s)
	l.add(&op{kind: opBind, stream: s.id, ticket: ticket, seq: s.acked.Outcomes + 2*queues.MaxWindow})
}

// loadRequests fills the ring from the log, a run at a time. What a halt holds stays
// in the log, where it takes no memory from other streams.
func (l *leader) loadRequests(s *leaderStream, onlyExempt bool) {
	ring := &s.end.Requests
	for i := s.find(ring.Have() + 1); i < len(s.runs) && ring.Len() < queues.MaxWindow && ring.Bytes() < queues.WindowBytes; i++ {
		r := s.runs[i]
		if onlyExempt && !r.exempt {
			return
		}
		if !ring.Pool().Fits(int(r.size)) || ring.Len() > 0 && ring.Pool().Crowded() {
			l.wait(s)
			return
		}
		e := l.m.log.entry(r.index)
		if e == nil {
			l.wait(s)
			return
		}
		items := r.items(e.Data)
		for seq := r.first; seq <= r.last; seq++ {
			item := items.Bytes(wire.MaxItem)
			if seq == ring.Have()+1 {
				ring.Append(l.prepare(s, seq, item))
			}
		}
	}
}

// unbind gives up a ticket that the upstream has forgotten. What it answered is
// not delivered again; whatever else may have reached it is, flagged.
func (l *leader) unbind(s *leaderStream) {
	l.readAnswers(s)
	maybeRan := s.sendLimit
	if s.ownTicket {
		maybeRan = min(s.end.Sent()+1, s.end.Requests.Have())
	} else if !l.m.log.hard.memory {
		maybeRan = min(maybeRan, s.last)
	}
	s.acked, s.detaching = later(s.acked, s.answered()), s.detaching || !s.handOver
	s.dropLink()
	s.binding = true
	l.proposeDone(s)
	l.add(&op{kind: opUnbind, stream: s.id, seq: maybeRan})
	l.m.counts.Reopened++
}

func (s *leaderStream) dropLink() {
	if s.end != nil {
		s.end.Drop()
		s.end.Requests.Release()
		s.end.Answers.Release()
	}
	s.upstreamLink, s.reader = upstreamLink{}, nil
}

// closeUpstream closes a stream whose end is committed. If it did so any sooner, the
// next leader would take the upstream to have forgotten the stream.
func (l *leader) closeUpstream(s *leaderStream) {
	s.dropLink()
	switch {
	case !s.bound():
	case s.expired:
		l.endOf(s).Expire(s.ticket, s.done)
	default:
		l.endOf(s).Close(s.ticket, s.done)
	}
}

// onUpstreamBack spares the streams their backoff.
func (l *leader) onUpstreamBack() {
	l.uplink.Prompt()
	l.notifyAll()
}
