package quorum

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// closeTries bounds the repeats of a close. The stream expires anyway.
const closeTries = 12

// upstreamHop is the hop to the upstream. Its streams are the cluster's own, so it
// keeps them going as a terminal would.
type upstreamHop struct {
	// Separate pools, because only an answer can free a request.
	outgoing, incoming *queues.Pool
	hop                *queues.Hop
	path               *queues.Path
	closing            container.Table[wire.StreamID, closing]
}

type closing struct {
	header wire.StreamHeader
	tries  int
}

// A upstreamLink carries one stream's accepted requests to the upstream.
type upstreamLink struct {
	header            wire.StreamHeader
	requests, answers *queues.Ring
	link              *queues.Link // Nil without a ticket.
	answered          wire.Acked   // The answers that have come.

	binding bool // A bind or an unbind is proposed.
	ours    bool // No other leader has had the ticket.
	askAt   mono.Time
	tries   int
}

func (c *upstreamHop) open(m *Machine) {
	half := m.Config.Limits.QueueBytes / 2
	c.outgoing, c.incoming = queues.NewPool(half/2), queues.NewPool(half/2)
	c.hop = queues.NewHop(wire.Forwards, m.Rand, m.Out)
	c.hop.Epoch, c.hop.Keepalive = m.epoch(), m.Keepalive()
	c.path = c.hop.NewPath(wire.Everyone)
}

func (o *leader) deliver(d *leaderStream) {
	if d.link == nil && !o.connect(d) {
		return
	}
	now := o.m.now
	if d.header.Acked != d.acked {
		d.header.Acked, d.answered = d.acked, later(d.answered, d.acked)
		d.answers.Free(d.acked.Answers())
		d.link.SendReceiptSoon(now)
		o.scan(d)
	}
	// How far requests may have gone is committed ahead of them, so that any leader
	// can tell which to flag.
	if !d.binding && d.sendLimit < d.acked.Outcomes+queues.MaxWindow {
		o.bind(d, d.ticket)
	}
	o.feed(d)
	d.link.Offer(min(d.requests.Have(), d.sendLimit))
}

// connect starts the link if the stream has a ticket, and else asks for one.
func (o *leader) connect(d *leaderStream) bool {
	m := o.m
	switch {
	case d.binding:
	case d.bound():
		d.header, d.answered = wire.StreamHeader{Stream: d.id, Ticket: d.ticket, Acked: d.acked}, d.acked
		d.requests, d.answers = queues.NewRing(o.outgoing, d.acked.Outcomes), queues.NewRing(o.incoming, d.acked.Answers())
		d.link = o.path.NewLink(&d.header, d.terminal, d.answers, d.requests)
		d.link.Poll()
		return true
	case d.last > d.acked.Outcomes && m.beat.upstream:
		o.wait(d)
		if m.now >= d.askAt {
			d.askAt = m.now.Add(o.path.Backoff(d.tries))
			d.tries++
			o.sendUpstreamNotice(wire.KindOpen, wire.StreamHeader{Stream: d.id, Acked: d.acked}, d.terminal)
		}
	}
	return false
}

func (o *leader) sendUpstreamNotice(kind wire.Kind, header wire.StreamHeader, terminal []byte) {
	m := o.m
	m.Send(toUpstream, kind, &wire.Notice{StreamHeader: header, Epoch: m.epoch(), Return: m.Self.Address(), Terminal: terminal})
}

func (o *leader) bind(d *leaderStream, ticket wire.Ticket) {
	d.binding = true
	o.mark(d)
	o.add(&op{kind: opBind, stream: d.id, ticket: ticket, seq: d.acked.Outcomes + 2*queues.MaxWindow})
}

// feed fills the ring from the log, a run at a time.
func (o *leader) feed(d *leaderStream) {
	ring := d.requests
	for i := d.find(ring.Have() + 1); i < len(d.runs) && ring.Len() < queues.MaxWindow && ring.Bytes() < queues.WindowBytes; i++ {
		r := d.runs[i]
		if !o.outgoing.Fits(int(r.size)) || ring.Len() > 0 && o.outgoing.Crowded() {
			o.wait(d)
			return
		}
		e := o.m.log.entry(r.index)
		if e == nil {
			o.wait(d)
			return
		}
		items := wire.Read(e.Data[r.offset:][:r.size])
		for seq := r.first; seq <= r.last; seq++ {
			item, q := items.Bytes(wire.MaxItem), &o.request
			switch {
			case seq != ring.Have()+1:
			case seq <= d.maybeRanThrough && q.Decode(item):
				q.Redelivered = true
				o.head = q.AppendHead(o.head[:0])
				ring.Append(o.head, q.Body)
			default:
				ring.Append(nil, item)
			}
		}
	}
}

func (o *leader) carried(header *wire.StreamHeader) *leaderStream {
	if s := o.m.state.streams.Get(header.Stream); s != nil && s.led.link != nil && s.led.header.Ticket == header.Ticket {
		return s.led
	}
	return nil
}

func (o *leader) onAnswers(seg *wire.Segment) {
	d := o.carried(&seg.StreamHeader)
	if d == nil {
		return
	}
	// The last leader may have told the upstream more than it got committed.
	if acked := later(d.acked, seg.Acked); acked != d.acked {
		d.acked = acked
		o.deliver(d)
	}
	d.link.Receive(o.m.now, seg)
	o.scan(d)
	o.notify(d)
}

// scan counts the answers that are now whole, and frees their requests.
func (o *leader) scan(d *leaderStream) {
	for a := &d.answered; a.Answers() < d.answers.Have(); {
		if wire.IsOutcome(d.answers.Item(a.Answers() + 1)) {
			a.Outcomes++
		} else {
			a.Events++
		}
	}
	if d.answered.Outcomes > d.requests.Base() {
		d.requests.Free(d.answered.Outcomes)
		d.link.Freed(o.m.now)
	}
}

func (o *leader) onUpstreamNotice(kind wire.Kind, n *wire.Notice) {
	if kind == wire.KindRefused {
		if c := o.closing.Get(n.Stream); c != nil && c.header.Ticket == n.Ticket {
			o.closing.Remove(n.Stream)
		}
		if d := o.carried(&n.StreamHeader); d != nil && !d.binding { // Or the next poll is refused too.
			o.unbind(d)
		}
		return
	}
	switch s := o.m.state.streams.Get(n.Stream); {
	case s == nil || s.bound() || s.led.binding:
	case n.Acked != s.led.acked:
		// An old open has reached it first, and the stream would wait for requests that are gone.
		o.sendUpstreamNotice(wire.KindClose, n.StreamHeader, nil)
	default:
		s.led.ours, s.led.tries = true, 0
		o.bind(s.led, n.Ticket)
	}
}

// unbind gives up a ticket that the upstream has forgotten. What it answered is
// not delivered again; whatever else may have reached it is, flagged.
func (o *leader) unbind(d *leaderStream) {
	doubtful := d.sendLimit
	if d.ours {
		doubtful = min(d.link.Sent()+1, d.requests.Have())
	} else if !o.m.log.hard.memory {
		doubtful = min(doubtful, d.last)
	}
	d.acked, d.detaching = later(d.acked, d.answered), d.detaching || !d.handOver
	d.release()
	d.binding = true
	o.mark(d)
	o.add(&op{kind: opUnbind, stream: d.id, seq: doubtful})
	o.m.counts.Reopened++
}

func (d *leaderStream) release() {
	if d.link != nil {
		d.link.Close()
		d.requests.Release()
		d.answers.Release()
	}
	d.upstreamLink = upstreamLink{}
}

// dismiss closes a stream whose end is committed. Any sooner, and the next leader
// would take the upstream to have forgotten it.
func (o *leader) dismiss(d *leaderStream) {
	d.release()
	if d.bound() && o.closing.Get(d.id) == nil {
		c := &closing{header: wire.StreamHeader{Stream: d.id, Ticket: d.ticket, Acked: d.done}}
		o.closing.Add(d.id, c)
		o.sendUpstreamNotice(wire.KindClose, c.header, nil)
	}
}

func (o *leader) repeatCloses() {
	for c := range o.closing.All() {
		c.tries++
		if c.tries > closeTries {
			o.closing.Remove(c.header.Stream)
		} else if c.tries > 1 {
			o.sendUpstreamNotice(wire.KindClose, c.header, nil)
		}
	}
}

// onUpstream spares the streams their backoff when the upstream is back.
func (o *leader) onUpstream() {
	for s := range o.m.state.streams.All() {
		o.notify(s.led)
		if s.led.link != nil {
			s.led.link.Repoll()
		}
	}
}
