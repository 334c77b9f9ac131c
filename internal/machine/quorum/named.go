package quorum

import (
	"errors"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// The upstream keeps names, and a quorum passes their claims on like any request. It owes
// a named stream less than another: the name's next holder is told where to go on, so
// whatever is left when the stream is detached is dropped, and nothing is sent twice.
// It also acknowledges only what the terminal has, since the next holder inherits the rest.
//
// The upstream gives a name to the stream that it opened last. A backlog could reverse that
// order, so of two streams that claim one name, the older goes on only if it has its ticket.

var errNamed = errors.New("it belongs to a named stream, whose next holder would send it again: stop the stream's terminal, which drops it")

// claims has the streams that have claimed each name, whoever's name it is.
type claims map[string][]*leaderStream

// claimedName returns the name that a stream's first request claims, if it is a claim.
func claimedName(first []byte) string {
	var q wire.Request
	if len(first) == 0 || wire.IsRun(first) || !q.Decode(first) || q.Kind != wire.Claim || len(q.Body) > wire.MaxKey {
		return ""
	}
	return string(q.Body)
}

// asksAboutNames reports whether the relay has a stream's first request, and that is a small one about
// names. It passes its terminal's share of the backlog, which a holder that it would fence may have used up.
// So does what a block has made of it, or its terminal would never know to ask again.
func (s *leaderStream) asksAboutNames() bool {
	const longest = 1024
	if s.proposed > 0 {
		return false
	}
	var q wire.Request
	first := s.handle.Request(1)
	return len(first) <= longest && q.Decode(first) && (q.Kind.TakesName() || q.Kind == wire.ListNames || q.Cause == wire.CauseBlock)
}

// noteClaim looks at a run that has been accepted.
func (s *stream) noteClaim(o *op) {
	if o.seq == 1 {
		items := wire.Read(o.data)
		s.name = claimedName(items.Bytes(wire.MaxItem))
	}
}

// abandon drops what a named stream has left, once it is detached, and reports whether it did.
func (st *state) abandon(s *stream) bool {
	if s.name == "" || !s.detached {
		return false
	}
	for _, r := range s.runs {
		st.count(s, r, -1)
	}
	s.runs = nil
	return true
}

func (c claims) add(s *leaderStream, name string) {
	if name != "" {
		s.claim = name
		c[name] = append(c[name], s)
	}
}

func (c claims) remove(s *leaderStream) {
	if s.claim == "" {
		return
	}
	c[s.claim] = slices.DeleteFunc(c[s.claim], func(other *leaderStream) bool { return other == s })
	if len(c[s.claim]) == 0 {
		delete(c, s.claim)
	}
}

// sharesNames reports whether a name may mean the same to two streams.
func (s *stream) sharesNames(other *stream) bool {
	mine, theirs := string(s.terminal), string(other.terminal)
	return mine == theirs || !s.id.Issued(mine) && !other.id.Issued(theirs)
}

// superseded reports whether a later stream has claimed the same name.
func (c claims) superseded(s *leaderStream) bool {
	return slices.ContainsFunc(c[s.claim], func(other *leaderStream) bool {
		return other.ticketNumber > s.ticketNumber && other.sharesNames(s.stream)
	})
}

func (u toUpstream) admitClaim(s *leaderStream, first []byte) bool {
	l := u.leader
	if s.handOver || s.claim != "" {
		return true
	}
	l.claims.add(s, claimedName(first))
	if l.claims.superseded(s) {
		l.detach(s)
		return false
	}
	for _, older := range l.claims[s.claim] {
		if older != s && !older.detaching && !older.bound() && older.sharesNames(s.stream) {
			l.detach(older)
		}
	}
	return true
}

// refusalOf returns what the terminal of a stream that is detached is told.
func (l *leader) refusalOf(s *leaderStream) wire.Refusal {
	if s.fenced || l.claims.superseded(s) {
		return wire.RefusedFenced
	}
	return wire.RefusedUnknown
}

// closeNamed passes a terminal's close to the upstream, and detaches the stream once that is
// answered. Otherwise the next claim could overtake the last acknowledgement. Nothing need be
// committed first: a leader that finds a named stream forgotten just ends it.
func (l *leader) closeNamed(s *leaderStream, acked wire.Acked) {
	s.acked, s.detaching, s.closing = later(s.acked, acked), true, true
	s.dropLink()
	l.endOf(s).Close(s.ticket, s.acked)
}

// finishClosing detaches a stream whose close the upstream has answered, or will not answer.
func (l *leader) finishClosing(s *leaderStream) {
	if s.closing {
		s.closing = false
		l.proposeDone(s)
		l.detach(s)
	}
}
