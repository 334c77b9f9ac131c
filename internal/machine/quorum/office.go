package quorum

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// The office is all that a node has only while it is primary. It tells nobody
// anything that is not committed, so one that is deposed unawares does no harm.
type office struct {
	m *Machine

	opening container.Table[wire.StreamID, wire.Address] // Proposed, and who asked.
	// Duties to look at: in this turn, when there is room in the log, and at the next beat.
	stirred, proposing, waiting container.FIFO[*duty]
	sweepAt                     mono.Time

	draft, items []byte // The next entry, and the run that is being put together.
	notice       wire.Notice
	request      wire.Request
	head         []byte
	couriers
}

// A duty is the primary's work on one stream.
type duty struct {
	*stream
	port    relay.Port
	address wire.Address // Of its terminal; Everyone until heard.
	heard   mono.Time

	acked wire.Acked // What is known to be done with; done lags it.
	// As proposed, and perhaps not yet committed.
	proposed           wire.Seq
	marked, settling   wire.Acked
	sealing, rejecting bool

	ended                             bool
	isStirred, isProposing, isWaiting bool
	courier
}

func (o *office) open(m *Machine) {
	o.m = m
	o.couriers.open(m)
	for s := range m.state.streams.All() {
		o.assign(s)
	}
}

func (o *office) assign(s *stream) {
	s.duty = &duty{stream: s, heard: o.m.now, acked: s.done, marked: s.done, proposed: s.last,
		sealing: s.sealed, rejecting: len(s.rejection) > 0}
	o.stir(s.duty)
}

func (o *office) close() {
	for s := range o.m.state.streams.All() {
		if !s.duty.port.Gone() {
			s.duty.port.Drop()
		}
		s.duty = nil
	}
	o.m.counts.Upstream.Add(o.path.Stats)
}

// The keeper passes the relay's calls to the office.
type keeper struct{ m *Machine }

func (k keeper) Attach(p relay.Port) { k.m.state.streams.Get(p.ID()).duty.port = p }

func (k keeper) Stir(id wire.StreamID) {
	if s := k.m.state.streams.Get(id); s != nil && s.duty != nil {
		k.m.office.stir(s.duty)
	}
}

func enqueue(q *container.FIFO[*duty], d *duty, queued *bool) {
	if !*queued {
		*queued = true
		q.Push(d)
	}
}

func (o *office) stir(d *duty) { enqueue(&o.stirred, d, &d.isStirred) }
func (o *office) wait(d *duty) { enqueue(&o.waiting, d, &d.isWaiting) }

func (o *office) retry() {
	for o.waiting.Len() > 0 {
		d := o.waiting.Pop()
		if d.isWaiting = false; !d.ended {
			o.mark(d)
			o.stir(d)
		}
	}
}

func (o *office) onRecord(h *wire.Header, kind wire.Kind, body []byte) {
	m, n := o.m, &o.notice
	switch kind {
	case wire.KindSegment:
		switch {
		case !m.segment.Decode(body):
			m.counts.Malformed++
		case h.Audience == wire.Requests:
			o.onRequests(h, &m.segment, body)
		default:
			o.onAnswers(&m.segment)
		}
	case wire.KindOpen, wire.KindClose, wire.KindOpened, wire.KindRefused:
		switch {
		case !n.Decode(body):
			m.counts.Malformed++
		case kind == wire.KindOpen:
			o.onOpen(h.Sender.Address(), n)
		case kind == wire.KindClose:
			if d := o.lookUp(h.Sender.Address(), n.Subject); d != nil {
				o.seal(d)
			}
		default:
			o.onUpstreamNotice(kind, n)
		}
	default:
	}
}

func (o *office) ticketOf(s *stream) wire.Subject {
	return wire.Subject{Stream: s.id, Ticket: wire.Ticket{Era: o.m.state.era, Serial: s.serial}}
}

func (o *office) tell(to wire.Address, kind wire.Kind, subject wire.Subject, why wire.Refusal) {
	if to != wire.Everyone {
		o.m.Send(toTerminal(to), kind, &wire.Notice{Subject: subject, Epoch: o.m.epoch(), Return: to, Refusal: why})
	}
}

func (o *office) onOpen(from wire.Address, n *wire.Notice) {
	st := &o.m.state
	switch s := st.streams.Get(n.Stream); {
	case s != nil:
		s.duty.heard = o.m.now
		o.tell(from, wire.KindOpened, o.ticketOf(s), 0)
	case o.opening.Get(n.Stream) != nil:
	case st.streams.Len()+o.opening.Len() >= o.m.Config.Limits.Streams:
		o.tell(from, wire.KindRefused, n.Subject, wire.RefusedStreams)
	default:
		o.opening.Add(n.Stream, &from)
		o.add(&op{kind: opOpen, stream: n.Stream, handOver: n.HandOver, data: n.Terminal})
	}
}

// lookUp returns the stream that a terminal names, if that still takes part in it.
func (o *office) lookUp(from wire.Address, subject wire.Subject) *duty {
	st := &o.m.state
	s := st.streams.Get(subject.Stream)
	switch {
	case s != nil && !s.sealed && o.ticketOf(s).Ticket == subject.Ticket:
		if s.duty.address, s.duty.heard = from, o.m.now; !s.duty.sealing {
			return s.duty
		}
	case subject.Ticket.Era != st.era || subject.Ticket.Serial <= st.opened: // Or a later leader issued it.
		o.tell(from, wire.KindRefused, wire.Subject{Stream: subject.Stream, Ticket: subject.Ticket}, wire.RefusedUnknown)
	}
	return nil
}

func (o *office) onRequests(h *wire.Header, seg *wire.Segment, body []byte) {
	d := o.lookUp(h.Sender.Address(), seg.Subject)
	switch {
	case d == nil:
	case d.handOver && !d.rejecting && seg.Acked.Outcomes > d.proposed:
		o.seal(d) // Every node has lost requests that it held in memory. A gap must not pass unseen.
	default:
		o.m.Relay.Record(o.m.now, h, wire.KindSegment, body)
	}
}

func (o *office) seal(d *duty) {
	d.sealing = true
	o.add(&op{kind: opSeal, stream: d.id})
}

func (o *office) onApplied(s *stream, kind opKind, ended bool) {
	if s.duty == nil {
		o.assign(s)
	}
	d := s.duty
	switch kind {
	case opOpen:
		if asker := o.opening.Get(s.id); asker != nil {
			o.opening.Remove(s.id)
			o.tell(*asker, wire.KindOpened, o.ticketOf(s), 0)
		}
	case opBind, opUnbind:
		d.binding, d.acked = false, later(d.acked, s.done)
	default:
	}
	if s.sealed && d.address != wire.Everyone {
		o.tell(d.address, wire.KindRefused, o.ticketOf(s), wire.RefusedUnknown)
		if d.address = wire.Everyone; !d.port.Gone() {
			d.port.Drop()
		}
	}
	if d.ended = ended; ended {
		o.dismiss(d)
	}
	o.stir(d)
}

// work does what can be done for the streams, and reports whether it proposed an entry.
func (o *office) work() bool {
	for o.stirred.Len() > 0 {
		if d := o.stirred.Pop(); !d.ended {
			o.serve(d)
			d.isStirred = false
		}
	}
	return o.propose()
}

func (o *office) serve(d *duty) {
	attached := !d.port.Gone() && !d.sealing
	switch {
	case d.handOver || d.sealed:
		d.acked = later(d.acked, d.answered) // Nobody will read them.
	case attached:
		d.acked = later(d.acked, d.port.Acked())
	}
	o.deliver(d)
	if attached {
		o.answer(d)
		enqueue(&o.proposing, d, &d.isProposing)
	}
	// Marks are sent with runs where they can be, so that a lone request costs one entry.
	if d.acked.Outcomes-d.marked.Outcomes >= queues.MaxWindow/4 || d.sealed && d.acked.Outcomes >= d.last {
		o.mark(d)
	} else if d.acked != d.marked {
		o.wait(d)
	}
}

var (
	accepted = []byte{byte(wire.Replied)}
	rejected = []byte{byte(wire.Rejected)}
	follower = []byte("an earlier request of this hand-over was rejected")
)

// answer gives the relay what the terminal is due: the upstream's answers, or in
// a hand-over our own.
func (o *office) answer(d *duty) {
	p := d.port
	if !d.handOver {
		p.Acknowledge(o.m.now, d.acked)
		for d.link != nil && p.Answered() < d.answers.Have() {
			item := d.answers.Item(p.Answered() + 1)
			if wire.KindOf(item) == wire.Rejected && p.Answered() >= d.settled.Answers() {
				o.settle(d)
				break
			}
			p.Answer(nil, item)
		}
		p.Confirm(o.m.now)
		return
	}
	for p.Answered() < d.last {
		p.Answer(accepted, nil)
	}
	for _, passed := p.Passed(); len(d.rejection) > 0 && p.Answered() < passed; {
		if p.Answered() == d.last {
			p.Answer(rejected, d.rejection)
		} else {
			p.Answer(rejected, follower)
		}
	}
	p.Confirm(o.m.now)
}

func (o *office) onBeat() {
	m := o.m
	o.retry()
	o.repeatCloses()
	if m.now < o.sweepAt {
		return
	}
	o.sweepAt = m.now.Add(m.Keepalive())
	for s := range m.state.streams.All() {
		d := s.duty
		if !d.sealing && m.now.Sub(d.heard) > m.Config.Upstream.StreamTimeout {
			o.seal(d)
		}
		if d.link != nil && m.now.Sub(d.heard) > m.Keepalive()/4 {
			d.requests.Trim()
			d.answers.Trim()
		}
	}
}

// flush sends to the upstream, and returns when Advance must next be called.
func (o *office) flush() mono.Time {
	if next := o.hop.Flush(o.m.now); o.stirred.Len() == 0 {
		return next
	}
	return o.m.now
}

// describe gives the three queues. All that has not been sent is pending, accepted or not.
func (o *office) describe(n *report.Node) {
	var sum wire.Depths
	for s := range o.m.state.streams.All() {
		d := s.duty
		c := queues.Cursors{Acked: d.acked.Outcomes, Confirmed: later(d.acked, d.answered).Outcomes}
		if d.link != nil {
			c.Sent = d.link.Sent()
		}
		c.Received = max(d.proposed, c.Sent, c.Confirmed)
		c.AddTo(&sum)
	}
	n.Pending, n.Sent, n.Confirmed = sum.Pending+o.m.Relay.Depths().Pending, sum.Sent, sum.Confirmed
	n.QueuedBytes += o.outgoing.Used() + o.incoming.Used()
}
