package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ConnectorOptions describe the handler of a connector.
type ConnectorOptions struct {
	// PureRejections says that the handler rejects by the request alone, and so on
	// every node alike. Otherwise its rejections are reported as unknown.
	PureRejections bool
	// JudgesRepeats says that the handler itself decides whether a request that may
	// have been sent can go again. Otherwise connector.deduplicates decides.
	JudgesRepeats bool
	// Pipelined delivers a stream's next request without waiting for the last one's answer.
	Pipelined bool
	// OnOwned, if set, is told of each stream that has been opened here or has answered a roll call.
	OnOwned func(*Stream)
}

// Peer is what a primary's connector still expects from the other node's.
type Peer int

// These say what the other node has yet to tell.
const (
	PeerQuiet     Peer = iota // It has nothing more to tell, or cannot be heard.
	PeerFinishing             // It has told of every call that it started, and some still run.
	PeerUntold                // It may have started calls that it has not told of.
)

// A Connector is a machine inside a node, which calls a server that does not speak
// the protocol. The other node has one too, so neither alone decides whether a
// request has run: each takes a stream up only after a roll call (rollcall.go), and
// they share facts about idempotency keys and about the streams that they give up
// (transfer.go).
type Connector struct {
	*Machine
	// Stops reports whether a halt or a block applies to a request. One that the node
	// has let pass may wait here for long: for a worker, a roll call or its key.
	Stops func(terminal string, stream wire.StreamID, seq wire.Seq) bool

	opts   ConnectorOptions
	record facts.Recorder
	peer   Peer

	rollCalls container.Table[wire.Address, rollCalls]
	transfers transfers
	finishing int // It counts the streams that were given up while a call ran.
	overheard overheard
	busy      bool
	pausedAt  mono.Time
	recheckAt mono.Time // The requests that Stops has held back are looked at again then.
}

// HaltPoll is how often a request that a halt or a block holds back looks whether that has been lifted.
const HaltPoll = 20 * time.Millisecond

// NewConnector returns a connector that knows no streams. Origin is as in [Options],
// and record is told of its facts.
func NewConnector(env machine.Env, opts ConnectorOptions, origin time.Time, record facts.Recorder) *Connector {
	c := &Connector{Machine: New(env, Options{OneAtATime: !opts.Pipelined}), opts: opts, record: record, recheckAt: mono.Never}
	c.authority, c.transfers.c = c, c
	c.clock = clock.Own(wire.ClockID(env.Rand.Uint32()|1), origin)
	c.keys.Record = record
	c.keys.OnMerge = func(r idempotency.RequestID) {
		c.overheard.forget(r)
		c.learned = true
	}
	return c
}

// Facts returns the sets that the two nodes share.
func (c *Connector) Facts() []facts.Set { return []facts.Set{&c.transfers, c.keys} }

// FollowClock takes a reading of the primary's clock that was made between since and now.
// A connector never hands such readings on: their errors would add up with each failover.
func (c *Connector) FollowClock(since, now mono.Time, r wire.Reading) {
	c.predecessorClock.Observe(since, now, r)
}

// Expect says what the other node has yet to tell. Requests that depend on it wait.
func (c *Connector) Expect(p Peer) {
	c.learned = c.learned || p != c.peer
	c.peer = p
}

// Tend does the upkeep that needs no requests. Call it before each Advance.
func (c *Connector) Tend(now mono.Time, primary bool) {
	c.now = now
	c.transfers.expire(now)
	if now >= c.recheckAt {
		c.learned, c.recheckAt = true, mono.Never
	}
	if primary && c.peer != PeerUntold {
		c.doubtStale(now)
	}
}

func (c *Connector) holdsBack(d *Delivery) bool {
	held := d.Kind == wire.Run && c.Stops(d.Stream.terminal, d.Stream.ID(), d.Seq)
	if held {
		c.recheckAt = min(c.recheckAt, c.now.Add(HaltPoll))
	}
	return held
}

func (c *Connector) ownsAnswers() bool { return false }

// No other node would know of an event, so it could be neither repeated nor kept from repeating.
func (c *Connector) mayPush() error { return ErrNoEvents }

func (c *Connector) takesRepeats() bool {
	return c.opts.JudgesRepeats || c.env.Config.Connector.Deduplicates
}

// A deadline is no ground for a rejection: the other node may have sent the request in time.
func (c *Connector) withheld(_ *Delivery, why wire.Cause, reason []byte) (wire.AnswerKind, []byte) {
	if why == wire.CauseDeadline {
		return wire.Unknown, []byte("its deadline had passed, so this node did not send it")
	}
	return wire.Rejected, reason
}

func (c *Connector) failed(s *Stream, seq wire.Seq, kind wire.AnswerKind) (wire.AnswerKind, bool) {
	freesKey := kind == wire.Rejected || c.env.Config.Connector.Deduplicates
	if seq <= s.handled && !c.opts.PureRejections {
		kind = wire.Unknown // The other node's handler need not agree with a rejection.
	}
	return kind, freesKey
}

func (c *Connector) keyInFlux(r idempotency.Request, use idempotency.Use) bool {
	if c.peer == PeerUntold {
		return true
	}
	// Two requests under one key must not wait for each other.
	c.learned = c.overheard.forget(r.ID) || c.learned
	return c.overheard.byKey[r.Key] > 0 || use != idempotency.Free && c.peer == PeerFinishing
}

func (c *Connector) skipped(r idempotency.RequestID) {
	c.learned = c.overheard.forget(r) || c.learned
	c.keys.Skip(c.now, r)
}
