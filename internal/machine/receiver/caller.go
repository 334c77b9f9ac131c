package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Caller is the machine behind the workers of a quorum's connector. It only dispatches:
// the quorum gives it the requests that are cleared to go, and logs their outcomes for
// the [Replica], which has the names and the keys.
type Caller struct {
	*Machine
	// OnChange is told of each stream for which a call has ended.
	OnChange func(*Stream)
	// Stops is as in [Connector].
	Stops func(terminal string, stream wire.StreamID, seq wire.Seq) bool

	opts         ConnectorOptions
	deduplicates bool
	scopes       map[call]string // It has the scopes that are not their streams' own.
	repeatable   map[call]bool
	recheckAt    mono.Time
	sweepAt      mono.Time
	finishing    time.Duration
}

type call struct {
	stream *Stream
	seq    wire.Seq
}

// NewCaller returns a caller that has nothing to do. Its calls end within finishing after a loss of the role.
func NewCaller(env machine.Env, opts ConnectorOptions, finishing time.Duration) *Caller {
	c := &Caller{Machine: newUnwired(env.Config.Limits, env.Rand, Options{OneAtATime: !opts.Pipelined}), opts: opts,
		deduplicates: env.Config.Connector.Deduplicates, scopes: map[call]string{}, repeatable: map[call]bool{}, recheckAt: mono.Never}
	c.env.Config.Upstream, c.finishing = env.Config.Upstream, finishing
	c.authority, c.store, c.recall = dispatching{c: c}, unstored{c}, c.findScope
	return c
}

// unstored is a caller's store.
type unstored struct{ c *Caller }

func (unstored) flush()              {}
func (unstored) lasts() bool         { return false }
func (u unstored) changed(s *Stream) { u.c.OnChange(s) }

// dispatching is a caller's authority.
type dispatching struct {
	sole
	c *Caller
}

func (dispatching) mayPush() error { return ErrNoEvents }

func (d dispatching) holdsBack(q *Delivery) bool {
	held := d.c.Stops(q.Stream.terminal, q.Stream.ID(), q.Seq)
	if held {
		d.c.recheckAt = min(d.c.recheckAt, d.c.now.Add(HaltPoll))
	}
	return held
}

func (c *Caller) findScope(d *Delivery) history {
	if scope, ok := c.scopes[call{d.Stream, d.Seq}]; ok {
		d.Scope = scope
	}
	return history{}
}

// Pipelined is as in [ConnectorOptions].
func (c *Caller) Pipelined() bool { return c.opts.Pipelined }

// Finishing returns what NewCaller was given.
func (c *Caller) Finishing() time.Duration { return c.finishing }

// TakesRepeats reports whether the handler may be given a request that may have run.
func (c *Caller) TakesRepeats() bool { return c.opts.JudgesRepeats || c.deduplicates }

// Tend tells the caller the log's time, in which deadlines are given. Call it in each turn.
func (c *Caller) Tend(now mono.Time, logTime clock.Estimate) {
	c.clock = logTime
	if now >= c.recheckAt {
		c.learned, c.recheckAt = true, mono.Never
	}
	if now >= c.sweepAt {
		c.sweepAt = now.Add(time.Second)
		c.sweepLoads()
	}
}

// Open returns a stream for the calls of one of the replica's.
func (c *Caller) Open(like *Stream) *Stream {
	s := c.newStream(wire.StreamHeader{Stream: like.header.Stream, Ticket: like.header.Ticket}, like.terminal)
	if like.key != nil {
		s.key, s.first = new(*like.key), like.first
	}
	s.load.streams.Add(1)
	return s
}

// Call adds a request, whose key is in the given scope. Numbers may be skipped only while
// every earlier outcome has been released.
func (c *Caller) Call(s *Stream, seq wire.Seq, head, body []byte, scope string) {
	if seq > s.requests.Have()+1 {
		s.started = seq - 1
		s.requests.Free(s.started)
		s.early.Free(s.started)
		s.answers.Free(s.started)
	}
	if scope != s.owner {
		c.scopes[call{s, seq}] = scope
	}
	s.requests.Append(head, body)
	s.mayStart = seq
	c.schedule(s)
}

// AnswerRepeatable is [Machine.AnswerRepeatable].
func (c *Caller) AnswerRepeatable(s *Stream, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	if s.ending == Live && !s.early.Holds(seq) {
		c.repeatable[call{s, seq}] = true
	}
	c.Machine.AnswerRepeatable(s, seq, kind, body)
}

// Outcome returns one of the stream's Answers.
func (c *Caller) Outcome(s *Stream, seq wire.Seq) Outcome {
	answer := s.answers.Item(seq)
	kind := wire.KindOf(answer)
	return Outcome{answer, kind == wire.Rejected || kind == wire.Unknown && c.deduplicates || c.repeatable[call{s, seq}]}
}

// Release frees the outcomes up to seq.
func (c *Caller) Release(s *Stream, seq wire.Seq) {
	seq = min(seq, s.answers.Have())
	c.forget(s, seq)
	s.answers.Free(seq)
	c.schedule(s)
}

func (c *Caller) forget(s *Stream, through wire.Seq) {
	for seq := s.answers.Base() + 1; seq <= through; seq++ {
		delete(c.scopes, call{s, seq})
		delete(c.repeatable, call{s, seq})
	}
}

// Resign starts no more of a stream's requests, and asks its calls to yield.
func (c *Caller) Resign(s *Stream) {
	s.tenure--
	s.mayStart = 0
}

// Yielding reports whether a call should give its request back instead of trying again.
func (c *Caller) Yielding(s *Stream) bool { return s.tenure != c.tenure }

// GiveBack is as in [Connector].
func (c *Caller) GiveBack(s *Stream, _ wire.Seq, neverLeft bool) {
	if neverLeft {
		s.started--
	}
	c.finish(s)
}

// Started returns the last request that may have been sent, and whether any call still runs.
func (c *Caller) Started(s *Stream) (last wire.Seq, running bool) { return s.started, s.running > 0 }

// Running reports whether any call has yet to end.
func (c *Caller) Running() bool { return c.running > 0 }

// Drop forgets a stream. The outcome of a call that still runs is thrown away.
func (c *Caller) Drop(s *Stream) {
	c.Resign(s)
	c.forget(s, s.requests.Have())
	s.ending = resigned
	s.link.Close()
	c.retire(s)
}
