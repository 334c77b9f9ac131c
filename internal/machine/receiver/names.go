package receiver

import (
	"cmp"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A name outlives the streams that hold it in turn. It passes by a claim, a
// stream's first request, and not by its open: an open may be a late duplicate,
// but only a terminal that holds the ticket sends a request.

// Name returns the stream's name, if it has claimed one.
func (s *Stream) Name() string {
	if s.key == nil {
		return ""
	}
	return s.key.name
}

// Number returns the number that users know request seq by. It carries on
// through all the streams of a name, and does not count their claims.
func (s *Stream) Number(seq wire.Seq) wire.Seq {
	if s.key == nil {
		return seq
	}
	return wire.NamedNumber(s.first, seq)
}

// claiming reports whether the next request, which the stream must hold, is its first and is
// about names. Such a request is how a name's memory is freed, so it waits for none.
func (s *Stream) claiming() bool {
	var q wire.Request
	if s.started > 0 || !q.Decode(s.requests.Item(1)) {
		return false
	}
	// It may have been a claim, which its terminal cannot make again until it hears of the block.
	blocked := q.Kind == wire.Reject && q.Cause == wire.CauseBlock
	return q.Kind.TakesName() || q.Kind == wire.ListNames || blocked
}

func (m *Machine) claim(s *Stream, name string) {
	old := m.findName(s, name)
	switch {
	case !m.store.lasts():
		m.reject(s, 1, wire.CauseUnsupported, "a named stream needs an upstream with a journal: give it a state directory (--state)")
	case old == nil && !m.hasRoomForName(s):
		m.reject(s, 1, wire.CauseBusy, "this terminal is at its share of the upstream's named streams (limits.streams): see `understudy names`")
	case old == nil:
		m.inherit(s, name, nil)
	case old.newer(s) || old.successor != nil && old.successor.newer(s):
		m.reject(s, 1, wire.CauseFenced, wire.RefusedFenced.String())
	default:
		if old.successor != nil {
			m.reject(old.successor, 1, wire.CauseFenced, wire.RefusedFenced.String())
		}
		// The answer waits for the handlers that the old stream has running.
		old.successor = s
		if old.ending == Live {
			m.sendNotice(wire.KindRefused, wire.Notice{StreamHeader: old.header, Refusal: wire.RefusedFenced})
			m.end(old, Fenced)
		} else if old.running == 0 {
			m.inherit(s, name, old)
		}
	}
}

func (s *Stream) newer(other *Stream) bool {
	return s.header.Ticket.Number > other.header.Ticket.Number
}

// inherit gives s the name, and all that the old stream's terminal had not acknowledged.
func (m *Machine) inherit(s *Stream, name string, old *Stream) {
	claimed := wire.Claimed{Next: 1, Notes: m.notesOf(s, name)}
	s.key = &nameKey{s.owner, name}
	var left [][]byte
	if old != nil {
		claimed.Next, claimed.LastKey = old.Number(old.started+1), old.lastKey
		s.pushed = old.pushed
		s.maybeRanThrough = 1 + max(old.maybeRanThrough, old.started) - old.started
		for seq := max(old.answers.Base(), 1) + 1; seq <= old.answers.Have(); seq++ { // Answer 1 was to its claim.
			item := old.answers.Item(seq)
			if wire.KindOf(item) == wire.Inherited {
				item = item[1:]
			}
			left = append(left, item)
			if wire.IsOutcome(item) {
				claimed.Unread++
			}
		}
		m.removeName(old)
		s.key = old.key
		s.key.owner = cmp.Or(s.key.owner, s.owner)
	}
	s.first = claimed.Next
	m.addName(s)
	m.settle(s, 1, wire.Replied, wire.CauseUnstated, claimed.AppendTo(nil))
	s.lastKey = append(s.lastKey[:0], claimed.LastKey...)
	for _, item := range left {
		s.answers.Append([]byte{byte(wire.Inherited)}, item)
	}
	if old != nil {
		old.successor = nil
		old.answers.Release()
		m.store.changed(old)
	}
	m.finish(s)
}
