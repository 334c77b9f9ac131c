package receiver

import (
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A connector runs a stream's requests only while it owns the stream's round. It
// owns round zero of a stream that it opened. For any other it must call the roll:
// the terminal then begins a new round, and says which requests it had numbered
// before. Only those can have been run by the other node.

// adoption is where a stream stands with a connector.
type adoption struct {
	round wire.Round // It is the highest heard.
	// challenge is the roll call that must be answered before any request starts.
	challenge  wire.Challenge
	rollCall   queues.Question
	owned      wire.Round // It is the last round that we owned, unless neverOwned is set.
	ownedSince wire.Round // We owned every round from this one to that.
	ownedAt    mono.Time  // We have owned them since then.

	calledAt mono.Time        // The challenge was made then.
	clocks   []clock.Estimate // The terminal has told us of these, and its deadlines may be in them.

	terminalAt wire.Address // Roll calls go there.
	callSent   bool         // The challenge has gone out at least once.
	callAgain  bool         // Another roll call must follow the one that is under way.

	neverOwned bool
	tenure     int        // It is the machine's, when the stream was opened.
	settled    wire.Seq   // Up to here, the terminal or the relay holds an outcome.
	acked      wire.Acked // It is the terminal's, and may be beyond our answers.
	handled    wire.Seq   // It is the last request given to the handler.
}

// admit takes up seg's stream if it is new, and reports whether there is room for it.
func (c *Connector) admit(seg *wire.Segment) bool {
	s := c.streams.Get(seg.Stream)
	if s != nil && s.header.Ticket != seg.Ticket {
		// We answered its open too, but the terminal took another node's ticket.
		c.end(s, Closed)
		s = nil
	}
	if s == nil {
		// The slack is for streams that two nodes have opened, each within the limit.
		if c.paused || !c.mayAdopt(string(seg.Terminal)) {
			return false
		}
		s = c.open(wire.StreamHeader{Stream: seg.Stream, Ticket: seg.Ticket, Acked: seg.Acked}, string(seg.Terminal))
		s.neverOwned = true
		s.link.Poll() // The relay may take us to hold requests that we have given up.
		c.suspend(s)
	}
	if seg.Round > s.round {
		s.round = seg.Round
		c.suspend(s)
	}
	s.terminalAt = seg.Return
	if s.challenge != 0 && !s.rollCall.Asked() {
		c.callRoll(s, seg.Return)
	}
	if seg.Acked.Answers() > s.acked.Answers() {
		s.acked = seg.Acked
	}
	s.settled = max(s.settled, seg.Acked.Outcomes)
	if held := seg.Receipt.Have.Seq; seg.HasReceipt && held > seg.Acked.Answers() {
		s.settled = max(s.settled, held-1-seg.Acked.Events) // The relay has overheard these.
	}
	if c.catchUp(s) {
		s.link.Freed()
	}
	return true
}

func (c *Connector) suspend(s *Stream) {
	if s.challenge == 0 {
		s.challenge, s.calledAt = wire.Challenge(c.env.Rand.Uint64()|1), c.now
		s.callSent = false
	}
}

// rollCalls paces the roll calls for one terminal's process, so that one that has died
// holds up no other.
type rollCalls struct {
	*queues.Repeater
	terminal wire.Address
}

func (c *Connector) callRoll(s *Stream, terminal wire.Address) {
	calls := c.rollCalls.Get(terminal)
	if calls == nil {
		calls = &rollCalls{c.path.NewRepeater(), terminal}
		c.rollCalls.Add(terminal, calls)
	}
	calls.Ask(&s.rollCall, func(int) {
		s.callSent = true
		c.env.Send(toNodes, wire.KindRollCall, &wire.RollCall{Stream: s.header.Stream, Ticket: s.header.Ticket, Epoch: c.hop.Epoch, Challenge: s.challenge})
	})
}

func (c *Connector) flush(now mono.Time) mono.Time {
	next := mono.Never
	for calls := range c.rollCalls.All() {
		if calls.Len() == 0 {
			c.rollCalls.Remove(calls.terminal)
		} else if !c.paused {
			next = min(next, calls.Flush(now))
		}
	}
	return next
}

func (c *Connector) onRollCallReply(body []byte) {
	var call wire.RollCall
	if !call.Decode(body) {
		c.counts.Malformed++
		return
	}
	s := c.streams.Get(call.Stream)
	if s == nil || s.challenge == 0 || call.Challenge != s.challenge || call.Round < s.round {
		return
	}
	s.rollCall.End()
	// No other node can have started a request between two rounds of ours.
	if s.neverOwned || call.Round != s.owned+1 {
		s.ownedSince, s.ownedAt = call.Round, c.now
		s.maybeRanThrough = max(s.maybeRanThrough, call.Newest)
	}
	s.challenge, s.round = 0, call.Round
	s.owned, s.neverOwned = call.Round, false
	s.settled = max(s.settled, call.Held)
	s.clocks = make([]clock.Estimate, len(call.Clocks))
	for i, reading := range call.Clocks {
		s.clocks[i].Observe(s.calledAt, c.now, reading)
	}
	c.transfers.applyMark(s)
	c.catchUp(s)
	if s.callAgain {
		s.callAgain = false
		c.recall(s)
		return
	}
	c.opened(s)
	c.schedule(s)
}

func (c *Connector) opened(s *Stream) {
	if c.opts.OnOwned != nil {
		c.opts.OnOwned(s)
	}
}

// CallRoll starts no more of any stream's requests until it has answered a roll call
// that is asked from now on. It is for a handler that has just shut the other node out
// of the server, and needs to know what that node can have sent until then.
func (c *Connector) CallRoll(now mono.Time) {
	c.now = now
	for s := range c.streams.All() {
		if s.rollCall.Asked() {
			s.callAgain = true // To replace it would leave a round that seems another node's.
		} else {
			c.recall(s)
		}
	}
}

// recall leaves a stream that has sent no segment yet to be called when it does.
func (c *Connector) recall(s *Stream) {
	c.suspend(s)
	if s.terminalAt != wire.Everyone {
		c.callRoll(s, s.terminalAt)
	}
}

// MaybeRanThrough returns the last request that another process may have started.
func (s *Stream) MaybeRanThrough() wire.Seq { return s.maybeRanThrough }

// Fresh reports whether the stream was opened here, and no connector is known to have called its roll.
func (s *Stream) Fresh() bool { return !s.neverOwned && s.round == 0 }

// Settled returns the last request whose outcome the terminal or the relay is known to hold.
func (s *Stream) Settled() wire.Seq { return s.settled }

func (c *Connector) idle(s *Stream) { c.catchUp(s) }

const placeholder = "its outcome was lost in a failover"

// catchUp passes over the requests that another node has answered, and reports
// whether there were any. Their places are kept by unknown outcomes, which reach
// the terminal only if the relay forgets the true ones before it has passed them on.
func (c *Connector) catchUp(s *Stream) bool {
	if s.running > 0 || s.started >= s.settled {
		return false
	}
	if s.acked.Outcomes > s.started {
		s.started, s.header.Acked = s.acked.Outcomes, s.acked
		s.answers.Free(s.acked.Answers())
	}
	for s.started < s.settled {
		s.started++
		s.answers.Append([]byte{byte(wire.Unknown)}, []byte(placeholder))
	}
	s.requests.Free(s.started)
	s.early.Free(s.started)
	c.learned = c.learned || s.isParked
	c.store.changed(s)
	return true
}
