package receiver

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A roll call begins a round even if its connector has lost the role by the time of the
// reply, and the next primary would take that for the round of a node that crashed. So
// the connector records that it has abandoned the challenge. Both nodes hear the reply,
// which names the round, and whichever has both the fact and the reply marks it as empty.
// In case both miss it, later replies name the round again.

const (
	// maxAbandoned bounds the challenges that are kept for one stream.
	maxAbandoned = 256
	// keptReplies is how many replies, at least, are kept for facts that may follow them.
	keptReplies = 4096
)

// recentReplies has the latest replies to either node's roll calls, by their challenges.
type recentReplies struct {
	newer, older map[wire.Challenge]wire.RollCall
}

func (r *recentReplies) add(reply *wire.RollCall) {
	if r.newer == nil || len(r.newer) == keptReplies {
		r.older, r.newer = r.newer, map[wire.Challenge]wire.RollCall{}
	}
	r.newer[reply.Challenge] = *reply
}

func (r *recentReplies) get(challenge wire.Challenge) (wire.RollCall, bool) {
	reply, ok := r.newer[challenge]
	if !ok {
		reply, ok = r.older[challenge]
	}
	return reply, ok
}

// OverhearReply takes each reply to a roll call that the node's relay receives, in either role.
func (c *Connector) OverhearReply(now mono.Time, reply *wire.RollCall) {
	c.now = now
	c.transfers.hearReply(reply)
	for i, challenge := range reply.Earlier {
		round := reply.Round - wire.Round(i+1)
		if _, heard := c.transfers.replies.get(challenge); !heard && round > 0 {
			c.transfers.hearReply(&wire.RollCall{Stream: reply.Stream, Ticket: reply.Ticket, Challenge: challenge, Round: round, Newest: reply.Newest})
		}
	}
}

func (ts *transfers) hearReply(reply *wire.RollCall) {
	ts.replies.add(reply)
	ts.markIfAbandoned(reply)
}

// abandonRollCall is for a stream that is being given up.
func (c *Connector) abandonRollCall(s *Stream) {
	if s.challenge != 0 && s.callSent {
		c.transfers.record(appendAbandoned(nil, &s.header, s.challenge))
	}
}

func appendAbandoned(b []byte, h *wire.StreamHeader, challenge wire.Challenge) []byte {
	return challenge.AppendTo(appendTransferHead(b, factAbandoned, h))
}

func (ts *transfers) mergeAbandoned(t *transfer, challenge wire.Challenge) bool {
	if slices.Contains(t.abandoned, challenge) {
		return false
	}
	t.abandoned = append(t.abandoned[max(len(t.abandoned)+1-maxAbandoned, 0):], challenge)
	if reply, ok := ts.replies.get(challenge); ok {
		ts.markIfAbandoned(&reply)
	}
	return true
}

func (ts *transfers) markIfAbandoned(reply *wire.RollCall) {
	t := ts.byStream[streamTicket{reply.Stream, reply.Ticket}]
	if t != nil && slices.Contains(t.abandoned, reply.Challenge) {
		ts.recordMark(&t.header, mark{first: reply.Round, last: reply.Round, before: reply.Newest})
	}
}

// awaitsEmptyRound reports whether the other node may yet mark a round whose reply we missed.
func (c *Connector) awaitsEmptyRound(s *Stream, t *transfer) bool {
	until := s.ownedAt.Add(rollCallWait)
	if t == nil || len(t.abandoned) == 0 || c.now >= until {
		return false
	}
	c.recheckAt = min(c.recheckAt, until)
	return true
}
