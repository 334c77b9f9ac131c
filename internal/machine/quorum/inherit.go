package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/wire"
)

// This file has what keeps a connector's request from being sent twice across leaders: the
// reports of the last one, and the idempotency keys of the requests that are under way.

// startedIn returns the term whose leader may have sent the stream's requests up to sendLimit.
func (s *stream) startedIn() uint64 { return s.ticket.Number }

// onReport takes a former leader's word, unless another has had the stream since.
func (t *toConnector) onReport(r *callReport) {
	stream := t.m.state.streams.Get(r.id)
	if stream == nil || stream.led.inherited == nil || stream.led.inherited.closed || stream.startedIn() != r.term {
		return
	}
	s := stream.led
	switch {
	case len(r.outcome.Answer) == 0:
		s.inherited.end = new(*r)
	case r.seq > s.logged && r.seq <= s.sendLimit:
		r.outcome.Answer = slices.Clone(r.outcome.Answer)
		s.inherited.outcomes[r.seq] = r.outcome
	}
	t.notify(s)
}

// takeOver logs the outcomes that have been reported, and reports whether the stream is now
// this leader's. Without a report, all that was allowed to start may have run.
func (t *toConnector) takeOver(s *leaderStream) bool {
	in := s.inherited
	if !t.survey(s) {
		return false
	}
	for !in.closed {
		outcome, ok := in.outcomes[s.logged+1]
		if !ok {
			break
		}
		if !t.logOutcome(s, outcome) {
			return false
		}
		delete(in.outcomes, s.logged)
	}
	switch {
	case s.logged >= s.sendLimit:
	case in.closed:
		return false
	case in.end != nil && in.end.seq <= s.logged:
		return t.closeInheritance(s, min(in.end.sent, s.sendLimit))
	case t.calls.mayReport():
		return false
	default:
		return t.closeInheritance(s, s.sendLimit)
	}
	s.inherited = nil
	// Requests that were never sent must not keep their keys from others.
	for n := len(s.keys); n > 0 && s.keys[n-1].seq > max(s.maybeRanThrough, s.logged); n-- {
		t.freeKey(s.keys[n-1].key)
		s.keys = s.keys[:n-1]
	}
	return true
}

// closeInheritance proposes which requests may have run. It reports false, since the stream waits for that.
func (t *toConnector) closeInheritance(s *leaderStream, maybeRan wire.Seq) bool {
	s.inherited.closed = true
	t.proposeStart(s, s.logged, maybeRan)
	return false
}

// survey counts the keys of inherited requests as busy, and reports whether it has read them all.
func (t *toConnector) survey(s *leaderStream) bool {
	in := s.inherited
	for in.surveyed < in.through {
		q, ok := t.readNext(s, in.surveyed+1)
		if !ok {
			return false
		}
		in.surveyed++
		if q.Once && q.Kind == wire.Run {
			key, _, _ := t.replay.replica.LookUpKey(s.serving, in.surveyed, q)
			t.holdKey(s, in.surveyed, key)
		}
		if in.surveyed == in.through {
			t.unsurveyed--
		}
	}
	return true
}

// mayUseKey reports whether no other request under the key is under way, and makes this one so.
func (t *toConnector) mayUseKey(s *leaderStream, seq wire.Seq, key idempotency.KeyID) bool {
	if n := len(s.keys); n > 0 && seq <= s.keys[n-1].seq {
		return true
	}
	if t.unsurveyed > 0 || t.busyKeys[key] > 0 {
		return false
	}
	t.holdKey(s, seq, key)
	return true
}

func (t *toConnector) holdKey(s *leaderStream, seq wire.Seq, key idempotency.KeyID) {
	t.busyKeys[key]++
	s.keys = append(s.keys, busyKey{seq, key})
}

// freeKeys lets others have the keys of the requests up to seq, which the replica has had.
func (t *toConnector) freeKeys(s *leaderStream, through wire.Seq) {
	for len(s.keys) > 0 && s.keys[0].seq <= through {
		t.freeKey(s.keys[0].key)
		s.keys = s.keys[1:]
	}
}

func (t *toConnector) freeKey(key idempotency.KeyID) {
	t.busyKeys[key]--
	if t.busyKeys[key] == 0 {
		delete(t.busyKeys, key)
	}
}
