package quorum

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// closeTries bounds the repeats of a close. The stream expires anyway.
const closeTries = 12

// couriers is the hop to the upstream. Its streams are the cluster's own, so it
// keeps them going as a terminal would.
type couriers struct {
	// Separate pools, because only an answer can free a request.
	outgoing, incoming *queues.Pool
	hop                *queues.Hop
	path               *queues.Path
	closing            container.Table[wire.StreamID, closing]
}

type closing struct {
	subject wire.Subject
	tries   int
}

// A courier carries one stream's accepted requests to the upstream.
type courier struct {
	subject           wire.Subject
	requests, answers *queues.Ring
	link              *queues.Link // Nil without a ticket.
	answered          wire.Acked   // The answers that have come.

	binding bool // A bind or an unbind is proposed.
	ours    bool // No other leader has had the ticket.
	askAt   mono.Time
	tries   int
}

func (c *couriers) open(m *Machine) {
	half := m.Config.Limits.QueueBytes / 2
	c.outgoing, c.incoming = queues.NewPool(half/2), queues.NewPool(half/2)
	c.hop = queues.NewHop(wire.Forwards, m.Rand, m.Out)
	c.hop.Epoch, c.hop.Keepalive = m.epoch(), m.Keepalive()
	c.path = c.hop.NewPath(wire.Everyone)
}

func (o *office) deliver(d *duty) {
	if d.link == nil && !o.connect(d) {
		return
	}
	now := o.m.now
	if d.subject.Acked != d.acked {
		d.subject.Acked, d.answered = d.acked, later(d.answered, d.acked)
		d.answers.Free(d.acked.Answers())
		d.link.Remind(now)
		o.scan(d)
	}
	// How far requests may have gone is committed ahead of them, so that any leader
	// can tell which to flag.
	if !d.binding && d.reach < d.acked.Outcomes+queues.MaxWindow {
		o.bind(d, d.ticket)
	}
	o.feed(d)
	d.link.Offer(min(d.requests.Have(), d.reach))
}

// connect starts the link if the stream has a ticket, and else asks for one.
func (o *office) connect(d *duty) bool {
	m := o.m
	switch {
	case d.binding:
	case d.bound():
		d.subject, d.answered = wire.Subject{Stream: d.id, Ticket: d.ticket, Acked: d.acked}, d.acked
		d.requests, d.answers = queues.NewRing(o.outgoing, d.acked.Outcomes), queues.NewRing(o.incoming, d.acked.Answers())
		d.link = o.path.NewLink(&d.subject, d.terminal, d.answers, d.requests)
		d.link.Poll()
		return true
	case d.last > d.acked.Outcomes && m.beat.upstream:
		if o.wait(d); m.now >= d.askAt {
			d.askAt = m.now.Add(o.path.Backoff(d.tries))
			d.tries++
			o.notify(wire.KindOpen, wire.Subject{Stream: d.id, Acked: d.acked}, d.terminal)
		}
	}
	return false
}

func (o *office) notify(kind wire.Kind, subject wire.Subject, terminal []byte) {
	m := o.m
	m.Send(toUpstream, kind, &wire.Notice{Subject: subject, Epoch: m.epoch(), Return: m.Self.Address(), Terminal: terminal})
}

func (o *office) bind(d *duty, ticket wire.Ticket) {
	d.binding = true
	o.mark(d)
	o.add(&op{kind: opBind, stream: d.id, ticket: ticket, seq: d.acked.Outcomes + 2*queues.MaxWindow})
}

// feed fills the ring from the log, a run at a time.
func (o *office) feed(d *duty) {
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
			case seq <= d.doubtful && q.Decode(item):
				q.Redelivered = true
				o.head = q.AppendHead(o.head[:0])
				ring.Append(o.head, q.Body)
			default:
				ring.Append(nil, item)
			}
		}
	}
}

func (o *office) carried(subject *wire.Subject) *duty {
	if s := o.m.state.streams.Get(subject.Stream); s != nil && s.duty.link != nil && s.duty.subject.Ticket == subject.Ticket {
		return s.duty
	}
	return nil
}

func (o *office) onAnswers(seg *wire.Segment) {
	d := o.carried(&seg.Subject)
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
	o.stir(d)
}

// scan counts the answers that are now whole, and frees their requests.
func (o *office) scan(d *duty) {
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

func (o *office) onUpstreamNotice(kind wire.Kind, n *wire.Notice) {
	if kind == wire.KindRefused {
		if c := o.closing.Get(n.Stream); c != nil && c.subject.Ticket == n.Ticket {
			o.closing.Remove(n.Stream)
		}
		if d := o.carried(&n.Subject); d != nil && !d.binding { // Or the next poll is refused too.
			o.unbind(d)
		}
		return
	}
	switch s := o.m.state.streams.Get(n.Stream); {
	case s == nil || s.bound() || s.duty.binding:
	case n.Acked != s.duty.acked:
		// An old open has reached it first, and the stream would wait for requests that are gone.
		o.notify(wire.KindClose, n.Subject, nil)
	default:
		s.duty.ours, s.duty.tries = true, 0
		o.bind(s.duty, n.Ticket)
	}
}

// unbind gives up a ticket that the upstream has forgotten. What it answered is
// not delivered again; whatever else may have reached it is, flagged.
func (o *office) unbind(d *duty) {
	doubtful := d.reach
	if d.ours {
		doubtful = min(d.link.Sent()+1, d.requests.Have())
	} else if !o.m.log.hard.memory {
		doubtful = min(doubtful, d.last)
	}
	d.acked, d.sealing = later(d.acked, d.answered), d.sealing || !d.handOver
	d.release()
	d.binding = true
	o.mark(d)
	o.add(&op{kind: opUnbind, stream: d.id, seq: doubtful})
	o.m.counts.Reopened++
}

func (d *duty) release() {
	if d.link != nil {
		d.link.Close()
		d.requests.Release()
		d.answers.Release()
	}
	d.courier = courier{}
}

// dismiss closes a stream whose end is committed. Any sooner, and the next leader
// would take the upstream to have forgotten it.
func (o *office) dismiss(d *duty) {
	if d.release(); d.bound() && o.closing.Get(d.id) == nil {
		c := &closing{subject: wire.Subject{Stream: d.id, Ticket: d.ticket, Acked: d.done}}
		o.closing.Add(d.id, c)
		o.notify(wire.KindClose, c.subject, nil)
	}
}

func (o *office) repeatCloses() {
	for c := range o.closing.All() {
		if c.tries++; c.tries > closeTries {
			o.closing.Remove(c.subject.Stream)
		} else if c.tries > 1 {
			o.notify(wire.KindClose, c.subject, nil)
		}
	}
}

// onUpstream spares the streams their backoff when the upstream is back.
func (o *office) onUpstream() {
	for s := range o.m.state.streams.All() {
		if o.stir(s.duty); s.duty.link != nil {
			s.duty.link.Repoll()
		}
	}
}
