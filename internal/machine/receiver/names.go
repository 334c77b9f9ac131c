package receiver

import (
	"github.com/understudy-ha/understudy/internal/wire"
)

// A name outlives the streams that hold it in turn. It passes by a claim, a
// stream's first request, and not by its open: an open may be a late duplicate,
// but only a terminal that holds the ticket sends a request.

// Name returns the stream's name, if it has claimed one.
func (s *Stream) Name() string { return s.name }

// Number returns the number that users know request seq by. It carries on
// through all the streams of a name, and does not count their claims.
func (s *Stream) Number(seq wire.Seq) wire.Seq {
	if s.name == "" {
		return seq
	}
	return wire.NamedNumber(s.first, seq)
}

func (m *Machine) holdsName(s *Stream) bool { return s.name != "" && m.names.Get(s.name) == s }

// claiming reports whether the next request, which the stream must hold, is its claim.
func (s *Stream) claiming() bool {
	var q wire.Request
	return s.started == 0 && q.Decode(s.requests.Item(1)) && q.Kind == wire.Claim
}

func (m *Machine) claim(s *Stream, name string) {
	old := m.names.Get(name)
	switch {
	case !m.store.lasts():
		m.reject(s, 1, wire.CauseUnsupported, "a named stream needs an upstream with a journal: give it a state directory (--state)")
	case old == nil && m.names.Len() >= m.env.Config.Limits.Streams:
		m.reject(s, 1, wire.CauseBusy, "the upstream is at its limit of named streams (limits.streams)")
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
	claimed := wire.Claimed{Next: 1, Notes: m.notesOf(name)}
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
		m.names.Remove(name)
	}
	s.name, s.first = name, claimed.Next
	m.names.Add(name, s)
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
