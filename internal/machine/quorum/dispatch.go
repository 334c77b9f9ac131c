package quorum

import (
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
	lastRead  lastRead
	// Another stream waits for this one's name, so it starts no more.
	yieldsTo *leaderStream

	// inherited is set while an earlier leader may have sent some of the requests.
	inherited *inheritance
}

// A lastRead says which request was read from the log, and in which beat.
type lastRead struct {
	seq  wire.Seq
	beat uint64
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

// busy reports whether any stream has leave for a call whose outcome is not committed.
func (t *toConnector) busy() bool {
	for s := range t.m.state.streams.All() {
		if led := s.led; led.begun && t.link(led) && led.serving.Answered().Outcomes < led.allowed {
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
