package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// pipelineDepth bounds the requests of one stream that a pipelined connector has at once.
const pipelineDepth = queues.MaxWindow / 4

var (
	notRepeated = append([]byte{byte(wire.Unknown)}, "it may have been sent before a failover, and was not sent again"...)
	// The replicas answer such a request themselves. This stands in only if they have just forgotten its key.
	byReplica = append([]byte{byte(wire.Unknown)}, "its idempotency key has been used, and has just expired"...)
)

// toConnector is the leader's side of [calls].
type toConnector struct {
	*toReplica
	calls *calls
	// busyKeys counts the requests under each key that may have been sent, and that the replica has not had.
	busyKeys map[idempotency.KeyID]int
	// unsurveyed counts the streams whose inherited requests may have keys that busyKeys lacks.
	unsurveyed int
}

// callState is how far the leader has come with one stream's calls.
//
// Always: logged <= given <= allowed, unless the stream's requests are inherited.
type callState struct {
	begun   bool
	logged  wire.Seq // The outcomes up to here are proposed.
	given   wire.Seq // The caller has been given the requests up to here.
	allowed wire.Seq // This term has proposed that the requests up to here may start.
	calling *receiver.Stream
	// ownsCalls says that this term has proposed a start, and so must account for it.
	ownsCalls bool
	keys      []busyKey // They are in order.
	// Another stream waits for this one's name, so it starts no more.
	yieldsTo *leaderStream

	// inherited is set while an earlier leader may have sent some of the requests.
	inherited *inheritance
}

type busyKey struct {
	seq wire.Seq
	key idempotency.KeyID
}

// An inheritance is what an earlier leader has reported of a stream's calls.
type inheritance struct {
	through  wire.Seq // No later request may have run.
	surveyed wire.Seq // The keys of the requests up to here count as busy.
	closed   bool     // This leader has proposed what became of them.
	outcomes map[wire.Seq]receiver.Outcome
	end      *callReport
}

func (c *calls) lead(d *toReplica) dispatcher {
	c.leader = &toConnector{toReplica: d, calls: c, busyKeys: map[idempotency.KeyID]int{}}
	for s := range d.m.state.streams.All() {
		if d.link(s.led) {
			c.leader.begin(s.led)
		}
	}
	return c.leader
}

func (t *toConnector) begin(s *leaderStream) {
	if s.begun {
		return
	}
	settled := s.serving.Answered().Outcomes
	s.callState = callState{begun: true, logged: settled, given: settled, allowed: settled}
	if through := min(max(s.sendLimit, s.maybeRanThrough), s.last); through > settled {
		s.inherited = &inheritance{through: through, surveyed: settled, outcomes: map[wire.Seq]receiver.Outcome{}}
		t.unsurveyed++
	}
}

func (*toConnector) takes(*leaderStream) bool              { return true }
func (*toConnector) onRetry(*leaderStream, []byte, []byte) {}

// onProposed lets a request start in the entry that accepts it, which spares a commit.
func (t *toConnector) onProposed(s *leaderStream) {
	t.begin(s)
	t.allow(s)
}

func (t *toConnector) mayEnd(s *leaderStream) bool {
	return s.inherited == nil && s.logged == s.given && !s.owesOutcome()
}

// owesOutcome reports whether the next request may have run. It must then be settled whatever
// becomes of the stream, or the next holder of its name would send it again.
func (s *leaderStream) owesOutcome() bool { return s.given < min(s.maybeRanThrough, s.last) }

// busy reports whether any stream has a call whose outcome is not committed.
func (t *toConnector) busy() bool {
	for s := range t.m.state.streams.All() {
		if led := s.led; led.begun && t.link(led) && led.serving.Answered().Outcomes < led.given {
			return true
		}
	}
	return false
}

func (t *toConnector) end(s *leaderStream) {
	t.freeKeys(s, s.last)
	if s.inherited != nil && s.inherited.surveyed < s.inherited.through {
		t.unsurveyed--
	}
	if s.calling != nil {
		t.calls.caller.Drop(s.calling)
	}
}

func (t *toConnector) close() {
	c := t.calls
	for stream := range t.m.state.streams.All() {
		s := stream.led
		switch {
		case s.ownsCalls:
			c.former = append(c.former, &formerCalls{id: s.id, term: t.term, calling: s.calling, until: t.m.now.Add(c.caller.Finishing() + reportPatience)})
			if s.calling != nil {
				c.caller.Resign(s.calling)
			}
		case s.calling != nil:
			c.caller.Drop(s.calling)
		}
	}
	c.leader, c.reportAt = nil, 0
}

func (t *toConnector) dispatch(s *leaderStream) {
	t.begin(s)
	settled := s.serving.Answered().Outcomes
	t.freeKeys(s, settled)
	if s.inherited != nil && !t.takeOver(s) {
		t.wait(s)
		return
	}
	if s.calling != nil {
		t.calls.caller.Release(s.calling, settled)
	}
	for t.logNext(s) || t.giveNext(s, settled) {
	}
	t.allow(s)
	if s.given < s.last || s.logged < s.given {
		t.wait(s) // Whatever it waits for, a beat is soon enough if nothing tells it sooner.
	}
	if s.yieldsTo != nil && t.mayEnd(s) {
		t.notify(s.yieldsTo)
	}
}

// mayGoOn reports whether more of a stream's requests may be settled, by a call or without.
func (t *toConnector) mayGoOn(s *leaderStream) bool {
	if s.yieldsTo != nil && s.yieldsTo.ending {
		s.yieldsTo = nil
	}
	if s.inherited != nil || t.m.state.holds(s.stream) {
		return false
	}
	return s.owesOutcome() || !s.leavesName() && s.yieldsTo == nil && t.replay.replica.HasRoom(s.serving)
}

// allow proposes that the stream's next requests may start. If the leader dies, the next
// cannot tell whether they did, so this goes no further ahead than the calls will.
func (t *toConnector) allow(s *leaderStream) {
	_, stopped := t.stopOf(s)
	limit := s.logged + 1
	if t.calls.caller.Pipelined() && !stopped {
		limit = s.logged + pipelineDepth
	}
	limit = min(limit, s.proposed)
	if r, _ := s.runOf(limit); stopped && !r.exempt {
		return
	}
	// Nobody waits for a hand-over, so it is safer in the backlog while the server is down.
	if limit > s.allowed && t.mayGoOn(s) && !t.m.stopping && (!s.handOver || t.m.upstream.Works()) {
		t.proposeStart(s, limit, 0)
	}
}

func (t *toConnector) proposeStart(s *leaderStream, limit, maybeRan wire.Seq) {
	s.allowed, s.ownsCalls = limit, true
	t.add(&op{kind: opStart, stream: s.id, seq: maybeRan, last: limit, ticket: wire.Ticket{Number: t.term}})
}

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
	item, _ := t.m.readRequest(s.stream, seq)
	if item == nil {
		return nil, false
	}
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
	if seq > s.last || !t.mayGoOn(s) || len(t.draft) >= entryBytes {
		return false
	}
	q, ok := t.readNext(s, seq)
	if !ok || !t.applyStop(s, seq, q) || !t.applyLoss(s, q) {
		return false
	}
	if q.Kind != wire.Run {
		return t.settleWithoutCall(s, q, byReplica)
	}
	// The replica must show that no claim has come before the leave to start.
	if seq > s.sendLimit || s.startedIn() != t.term || t.replay.last < s.boundAt || t.m.stopping {
		return false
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
		return t.settleWithoutCall(s, q, byReplica)
	case repeats && !caller.TakesRepeats():
		return t.settleWithoutCall(s, q, notRepeated)
	}
	q.Redelivered = repeats || s.letter != nil && !caller.JudgesRepeats()
	return t.call(s, q, scope, settled)
}

// applyStop turns a request into a rejection if it must be one, and reports false if it must wait.
func (t *toConnector) applyStop(s *leaderStream, seq wire.Seq, q *wire.Request) bool {
	with, stopped := t.stopOf(s)
	r, _ := s.runOf(seq)
	switch {
	case slices.Contains(s.setAside, seq):
		q.Decode(placeholder)
	case !stopped || r.exempt || q.Kind != wire.Run:
	case !with.set():
		return false
	default:
		*q = wire.Request{Kind: wire.Reject, Cause: with.cause, Use: q.Use, Key: q.Key, Redelivered: q.Redelivered, Body: with.reason}
	}
	return true
}

// settleWithoutCall waits for the stream's earlier calls, since outcomes are logged in order.
func (t *toConnector) settleWithoutCall(s *leaderStream, q *wire.Request, answer []byte) bool {
	if s.logged < s.given || q.Kind == wire.Claim && !t.mayClaim(s, string(q.Body)) {
		return false
	}
	t.logRequest(s, q, receiver.Outcome{Answer: answer})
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
