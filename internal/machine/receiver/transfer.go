package receiver

import (
	"maps"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A connector that loses the role finishes its calls. For each stream it then records
// the outcomes that the terminal has not acknowledged, and a mark (marks.go): how far
// the stream's requests may have run. So the next primary repeats
// nothing, and takes no request for unknown that was never sent.

// Pause starts no more calls, for good. It is for a node that is stopping.
func (c *Connector) Pause() {
	if !c.paused {
		c.paused, c.pausedAt = true, c.now
	}
}

// Resign gives up every stream. The calls that are running go on, and must be answered.
func (c *Connector) Resign(now mono.Time) {
	c.now = now
	c.tenure++
	for s := range c.streams.All() {
		c.giveUp(s)
	}
}

func (c *Connector) giveUp(s *Stream) {
	c.abandonRollCall(s)
	c.finishing++
	c.end(s, resigned)
}

// SetBusy says whether the handler holds something at the server, such as a session, that
// the next primary must wait for. That counts as a call that is running.
func (c *Connector) SetBusy(busy bool) { c.busy = busy }

// Running reports whether any call has yet to be answered.
func (c *Connector) Running() bool { return c.running > 0 || c.busy }

// Finishing reports whether a call still runs for a stream that has been given up.
func (c *Connector) Finishing() bool { return c.finishing > 0 || c.busy }

// Yielding reports whether a call on s should give its request back rather than try again.
func (c *Connector) Yielding(s *Stream) bool { return c.paused || s.tenure != c.tenure }

// GiveBack ends a call with no outcome, and leaves its request to the next primary.
// Unless it never left, that must be harmless. Only a Yielding call may do so.
func (c *Connector) GiveBack(s *Stream, seq wire.Seq, neverLeft bool) {
	if s.ending == Live {
		c.giveUp(s)
	}
	c.endAttempt(s, seq, wire.Unknown, nil, true)
	if neverLeft {
		s.started--
	}
	c.finish(s)
}

func (c *Connector) retiring(s *Stream) {
	if s.ending != resigned {
		return
	}
	c.finishing--
	c.learned = true
	for seq := s.answers.Base() + 1; seq <= s.answers.Have(); seq++ {
		if answer := s.answers.Item(seq); string(answer[1:]) != placeholder {
			c.transfers.record(appendOutcome(nil, &s.header, seq, answer))
		}
	}
	if !s.neverOwned {
		c.transfers.recordMark(&s.header, mark{s.ownedSince, s.owned, s.started, s.maybeRanThrough})
	}
}

func (c *Connector) elsewhere(d *Delivery) history {
	t := c.transfers.of(&d.Stream.header)
	if t != nil && t.outcomes[d.Seq] != nil {
		answer := t.outcomes[d.Seq]
		return history{known: true, kind: wire.KindOf(answer), body: answer[1:]}
	}
	return history{wait: c.peer != PeerQuiet || c.finishing > 0 || c.awaitsEmptyRound(d.Stream, t)}
}

// LeftUnstarted reports whether the stream was given up before a request that came under h had started.
func (c *Connector) LeftUnstarted(h *wire.StreamHeader, seq wire.Seq) bool {
	t := c.transfers.of(h)
	return t != nil && slices.ContainsFunc(t.marks, func(m mark) bool { return h.Round <= m.last && seq > m.bound() })
}

// A transfer is what connectors have left behind for one stream.
type transfer struct {
	header    wire.StreamHeader
	marks     marks
	abandoned []wire.Challenge // No connector will act on the replies to these roll calls.
	outcomes  map[wire.Seq][]byte
	needed    mono.Time // It was last told of, or its stream last seen, then.
}

// transfers is the set of facts of [facts.KindTransfer].
type transfers struct {
	c *Connector
	// A stream may have had a ticket from each node.
	byStream map[streamTicket]*transfer
	places   container.FIFO[*transfer]
	first    int // It is the place of the oldest.
	replies  recentReplies
	sweepAt  mono.Time
}

type streamTicket struct {
	stream wire.StreamID
	ticket wire.Ticket
}

func (ts *transfers) of(h *wire.StreamHeader) *transfer {
	return ts.byStream[streamTicket{h.Stream, h.Ticket}]
}

// These are the facts about a stream. format.go has the format.
const (
	factMark        = 1 // It is a mark from round zero.
	factOutcome     = 2
	factPartialMark = 3
	factAbandoned   = 4
)

func appendTransferHead(b []byte, sort byte, h *wire.StreamHeader) []byte {
	return h.Ticket.AppendTo(append(append(b, byte(facts.KindTransfer), sort), h.Stream[:]...))
}

func appendMark(b []byte, h *wire.StreamHeader, m mark) []byte {
	if m.before == 0 {
		return wire.AppendUvarint(wire.AppendUvarint(appendTransferHead(b, factMark, h), m.last), m.through)
	}
	b = wire.AppendUvarint(wire.AppendUvarint(appendTransferHead(b, factPartialMark, h), m.last), m.through)
	return wire.AppendUvarint(wire.AppendUvarint(b, m.first), m.before)
}

func appendOutcome(b []byte, h *wire.StreamHeader, seq wire.Seq, answer []byte) []byte {
	return append(wire.AppendUvarint(appendTransferHead(b, factOutcome, h), seq), answer...)
}

// record keeps the fact here too, since this node may be the next primary.
func (ts *transfers) record(fact []byte) {
	if news, _ := ts.Merge(ts.c.now, fact); news {
		ts.c.record(ts.c.now, fact)
	}
}

// recordMark passes on the stream's earlier marks too. A backup forgets them, while a call
// may run on through several changes of role.
func (ts *transfers) recordMark(h *wire.StreamHeader, m mark) {
	t := ts.need(ts.c.now, *h)
	ts.mergeMark(t, m)
	for _, held := range t.marks {
		ts.c.record(ts.c.now, appendMark(nil, h, held))
	}
}

func (ts *transfers) Kind() facts.Kind { return facts.KindTransfer }

func (ts *transfers) Merge(encoded mono.Time, fact []byte) (news, ok bool) {
	var h wire.StreamHeader
	r := wire.Read(fact[1:])
	sort := r.Byte()
	r.Fill(h.Stream[:])
	h.Ticket = r.Ticket()
	switch sort {
	case factMark, factPartialMark:
		m := mark{last: wire.Round(r.Uvarint()), through: r.Seq()}
		if sort == factPartialMark {
			m.first, m.before = wire.Round(r.Uvarint()), r.Seq()
		}
		news = r.OK() && ts.mergeMark(ts.need(encoded, h), m)
	case factAbandoned:
		challenge := wire.Challenge(r.Uint64())
		news = r.OK() && ts.mergeAbandoned(ts.need(encoded, h), challenge)
	case factOutcome:
		seq, answer := r.Seq(), r.Rest()
		if len(answer) == 0 || !wire.IsOutcome(answer) {
			r.Fail()
		}
		news = r.OK() && ts.need(encoded, h).mergeOutcome(seq, answer)
	default:
		r.Fail()
	}
	ts.c.learned = true
	return news, r.OK()
}

// need returns a stream's transfer, which it makes if there is none.
func (ts *transfers) need(now mono.Time, h wire.StreamHeader) *transfer {
	t := ts.of(&h)
	if t == nil {
		t = &transfer{header: h, needed: now}
		if ts.byStream == nil {
			ts.byStream = map[streamTicket]*transfer{}
		}
		ts.byStream[streamTicket{h.Stream, h.Ticket}] = t
		ts.places.Push(t)
	}
	t.needed = max(t.needed, now)
	return t
}

func (ts *transfers) mergeMark(t *transfer, m mark) bool {
	if !t.marks.add(m) {
		return false
	}
	ts.c.learned = true
	if s := ts.c.streams.Get(t.header.Stream); s != nil {
		ts.applyMark(s)
	}
	return true
}

func (t *transfer) mergeOutcome(seq wire.Seq, answer []byte) bool {
	if t.outcomes[seq] != nil {
		return false
	}
	if t.outcomes == nil {
		t.outcomes = map[wire.Seq][]byte{}
	}
	t.outcomes[seq] = slices.Clone(answer)
	return true
}

// applyMark narrows a stream's doubt, if a mark reaches up to our rounds.
func (ts *transfers) applyMark(s *Stream) {
	t := ts.of(&s.header)
	if t == nil || s.neverOwned {
		return
	}
	for _, m := range t.marks {
		if m.last+1 == s.ownedSince {
			s.maybeRanThrough = min(s.maybeRanThrough, m.bound())
		}
	}
}

func (ts *transfers) Walk(_ mono.Time, place int, each func(fact []byte)) (next int) {
	place = max(place, ts.first)
	if place >= ts.first+ts.places.Len() {
		return 0
	}
	t := *ts.places.At(place - ts.first)
	for _, seq := range slices.Sorted(maps.Keys(t.outcomes)) {
		each(appendOutcome(nil, &t.header, seq, t.outcomes[seq]))
	}
	for _, challenge := range t.abandoned {
		each(appendAbandoned(nil, &t.header, challenge))
	}
	for _, m := range t.marks {
		each(appendMark(nil, &t.header, m))
	}
	return place + 1
}

// expire forgets a transfer once its terminal is done with it, or gone. One that is
// still needed moves to a new place, where a walk may visit it a second time.
func (ts *transfers) expire(now mono.Time) {
	if now < ts.sweepAt {
		return
	}
	ts.sweepAt = now.Add(ts.c.env.Keepalive())
	for range ts.places.Len() {
		t := *ts.places.At(0)
		if now.Sub(t.needed) < ts.c.env.Config.Upstream.StreamTimeout {
			return
		}
		ts.places.Pop()
		ts.first++
		s := ts.c.streams.Get(t.header.Stream)
		if s != nil {
			maps.DeleteFunc(t.outcomes, func(seq wire.Seq, _ []byte) bool { return seq <= s.started })
		}
		if s != nil && (len(t.outcomes) > 0 || s.started < s.maybeRanThrough) {
			t.needed = now
			ts.places.Push(t)
		} else {
			delete(ts.byStream, streamTicket{t.header.Stream, t.header.Ticket})
		}
	}
}
