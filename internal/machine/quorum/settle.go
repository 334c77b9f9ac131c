package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

// This file decides what becomes of each of a connector's requests, and logs its outcome.

// logNext proposes the next outcome that the caller has, if any.
func (t *toConnector) logNext(s *leaderStream) bool {
	seq := s.logged + 1
	return s.calling != nil && seq <= s.calling.Answers().Have() && t.logOutcome(s, t.calls.caller.Outcome(s.calling, seq))
}

// logOutcome reports false if that must wait for room in the entry, or for the log to be read.
func (t *toConnector) logOutcome(s *leaderStream, outcome receiver.Outcome) bool {
	q, ok := t.readNext(s, s.logged+1)
	if !ok || len(t.draft) >= entryBytes {
		return false
	}
	t.logRequest(s, q, outcome)
	return true
}

// readNext returns a request as it would be delivered, unless the log must be read first.
func (t *toConnector) readNext(s *leaderStream, seq wire.Seq) (_ *wire.Request, ok bool) {
	// A request that waits after it was read is fetched from the disk once a beat at most.
	read := lastRead{seq, t.m.Beats()}
	if r, held := s.runOf(seq); held && read == s.lastRead && t.m.log.slot(r.index).entry == nil {
		return nil, false
	}
	item, _ := t.m.readRequest(s.stream, seq)
	if item == nil {
		return nil, false
	}
	s.lastRead = read
	q := &t.request
	if !q.Decode(item) {
		*q = wire.Request{Kind: wire.Reject, Cause: wire.CauseUnsupported, Body: []byte("the node does not understand this request")}
	}
	s.flagRepeat(seq, q)
	return q, true
}

// logRequest settles the stream's next request. The replicas have no use for what a call was given.
func (t *toConnector) logRequest(s *leaderStream, q *wire.Request, outcome receiver.Outcome) {
	if q.Kind == wire.Run {
		q.Head, q.Body = nil, nil
	}
	s.logged++
	s.given, s.allowed = max(s.given, s.logged), max(s.allowed, s.logged)
	t.head = append(q.AppendHead(t.head[:0]), q.Body...)
	t.items = append(wire.AppendBytes(t.items[:0], t.head), outcome.Answer...)
	t.add(&op{kind: opAnswer, stream: s.id, seq: s.logged, flag: outcome.FreesKey, data: t.items})
	if wire.KindOf(outcome.Answer) != wire.Replied || q.Kind != wire.Run {
		t.draft[0] = entrySync // If it were lost, a request that was said not to have run might.
	}
}

// giveNext passes the stream's next request to the caller, or settles it without a call.
// It reports whether it did either.
func (t *toConnector) giveNext(s *leaderStream, settled wire.Seq) bool {
	seq := s.given + 1
	if seq > s.last || !t.mayGoOn(s) || t.waits(s, seq) || len(t.draft) >= entryBytes {
		return false
	}
	q, ok := t.readNext(s, seq)
	if !ok {
		return false
	}
	accepted := *q
	t.applyStop(s, seq, q)
	switch {
	case !t.applyLoss(s, q):
		return false
	case q.Kind != accepted.Kind && accepted.Once && seq <= s.maybeRanThrough:
		// A rejection would leave no trace under its key. This leaves the key in doubt, and no more.
		return t.settleWithoutCall(s, &accepted, receiver.Outcome{Answer: notRepeated, FreesKey: true})
	case q.Kind != wire.Run:
		return t.settleWithoutCall(s, q, receiver.Outcome{Answer: byReplica})
	}
	key, scope, use := idempotency.KeyID{}, s.serving.Scope(), idempotency.Free
	if q.Once {
		key, scope, use = t.replay.replica.LookUpKey(s.serving, seq, q)
	}
	caller := t.calls.caller
	repeats := q.Redelivered || use == idempotency.Doubtful
	if s.letter != nil { // The operator has been told whether it may have run, and wants it sent once more.
		repeats = seq <= s.maybeRanThrough
	}
	switch {
	case q.Once && !t.mayUseKey(s, seq, key):
		return false
	case use != idempotency.Free && use != idempotency.Doubtful:
		return t.settleWithoutCall(s, q, receiver.Outcome{Answer: byReplica})
	case repeats && !caller.TakesRepeats():
		return t.settleWithoutCall(s, q, receiver.Outcome{Answer: notRepeated})
	}
	q.Redelivered = repeats
	return t.call(s, q, scope, settled)
}

// waits reports whether a request can be neither started nor rejected yet. It does not read the
// log, or streams that wait would take each other's pages from the cache for ever.
func (t *toConnector) waits(s *leaderStream, seq wire.Seq) bool {
	if with, stopped := t.stopAt(s, seq); stopped {
		return !with.set()
	}
	return t.m.stopping || !t.mayStart(s, seq)
}

// stopAt is [leader.stopOf] for one request, which may be exempt.
func (l *leader) stopAt(s *leaderStream, seq wire.Seq) (with rejection, stopped bool) {
	with, stopped = l.stopOf(s)
	r, _ := s.runOf(seq)
	return with, stopped && !r.exempt
}

// applyStop turns a request into a rejection if it must be one.
func (t *toConnector) applyStop(s *leaderStream, seq wire.Seq, q *wire.Request) {
	if slices.Contains(s.setAside, seq) {
		q.Decode(placeholder)
	} else if with, stopped := t.stopAt(s, seq); stopped && q.Kind == wire.Run {
		*q = wire.Request{Kind: wire.Reject, Cause: with.cause, Use: q.Use, Key: q.Key, Redelivered: q.Redelivered, Body: with.reason}
	}
}

// mayStart reports whether this term's leave to start a request is committed. The replica
// must have come that far, to show that no claim has come before the leave.
func (t *toConnector) mayStart(s *leaderStream, seq wire.Seq) bool {
	return seq <= s.sendLimit && s.startedIn() == t.term && t.replay.last >= s.boundAt
}

// settleWithoutCall waits for the stream's earlier calls, since outcomes are logged in order.
func (t *toConnector) settleWithoutCall(s *leaderStream, q *wire.Request, outcome receiver.Outcome) bool {
	if s.logged < s.given || q.Kind == wire.Claim && !t.mayClaim(s, string(q.Body)) {
		return false
	}
	t.logRequest(s, q, outcome)
	return true
}

// mayClaim waits for the calls of the name's holder, so that the next learns what became of them.
func (t *toConnector) mayClaim(s *leaderStream, name string) bool {
	holder := t.replay.replica.Fences(s.serving, name)
	if holder == nil {
		return true
	}
	old := t.m.state.streams.Get(holder.ID())
	if old == nil {
		return true
	}
	old.led.yieldsTo = s
	return t.mayEnd(old.led)
}

// call gives the request to the caller.
func (t *toConnector) call(s *leaderStream, q *wire.Request, scope string, settled wire.Seq) bool {
	caller, seq := t.calls.caller, s.given+1
	if s.calling == nil {
		s.calling = caller.Open(s.serving)
	}
	// The next leader could make nothing of a report with a gap in it.
	if seq > s.calling.Given()+1 && settled < s.given {
		return false
	}
	t.head = q.AppendHead(t.head[:0])
	caller.Call(s.calling, seq, t.head, q.Body, scope)
	s.given = seq
	return true
}
