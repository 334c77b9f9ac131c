package quorum

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// The leader is all that a node has only while it is primary. It tells nobody
// anything that is not committed, so one that is deposed unawares does no harm.
type leader struct {
	m *Machine

	opening container.Table[wire.StreamID, wire.Address] // Proposed, and who asked.
	// Duties to look at: in this turn, when there is room in the log, and at the next beat.
	notified, proposing, waiting container.FIFO[*leaderStream]
	sweepAt                      mono.Time

	draft, items []byte // The next entry, and the run that is being put together.
	notice       wire.Notice
	request      wire.Request
	head         []byte
	upstreamHop
}

// A leaderStream is the primary's work on one stream.
type leaderStream struct {
	*stream
	handle  relay.StreamHandle
	address wire.Address // Of its terminal; Everyone until heard.
	heard   mono.Time

	acked wire.Acked // What is known to be done with; done lags it.
	// As proposed, and perhaps not yet committed.
	proposed             wire.Seq
	marked, settling     wire.Acked
	detaching, rejecting bool

	ended                              bool
	isNotified, isProposing, isWaiting bool
	upstreamLink
}

func (o *leader) open(m *Machine) {
	o.m = m
	o.upstreamHop.open(m)
	for s := range m.state.streams.All() {
		o.assign(s)
	}
}

func (o *leader) assign(s *stream) {
	s.led = &leaderStream{stream: s, heard: o.m.now, acked: s.done, marked: s.done, proposed: s.last,
		detaching: s.detached, rejecting: len(s.rejection) > 0}
	o.notify(s.led)
}

func (o *leader) close() {
	for s := range o.m.state.streams.All() {
		if !s.led.handle.Gone() {
			s.led.handle.Drop()
		}
		s.led = nil
	}
	o.m.counts.Upstream.Add(o.path.Stats)
}

// The relaySink passes the relay's calls to the office.
type relaySink struct{ m *Machine }

func (k relaySink) Attach(p relay.StreamHandle) { k.m.state.streams.Get(p.ID()).led.handle = p }

func (k relaySink) Notify(id wire.StreamID) {
	if s := k.m.state.streams.Get(id); s != nil && s.led != nil {
		k.m.leader.notify(s.led)
	}
}

func enqueue(q *container.FIFO[*leaderStream], d *leaderStream, queued *bool) {
	if !*queued {
		*queued = true
		q.Push(d)
	}
}

func (o *leader) notify(d *leaderStream) { enqueue(&o.notified, d, &d.isNotified) }
func (o *leader) wait(d *leaderStream)   { enqueue(&o.waiting, d, &d.isWaiting) }

func (o *leader) retry() {
	for o.waiting.Len() > 0 {
		d := o.waiting.Pop()
		d.isWaiting = false
		if !d.ended {
			o.mark(d)
			o.notify(d)
		}
	}
}

func (o *leader) onRecord(h *wire.Header, kind wire.Kind, body []byte) {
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
			if d := o.lookUp(h.Sender.Address(), n.StreamHeader); d != nil {
				o.detach(d)
			}
		default:
			o.onUpstreamNotice(kind, n)
		}
	default:
	}
}

func (o *leader) ticketOf(s *stream) wire.StreamHeader {
	return wire.StreamHeader{Stream: s.id, Ticket: wire.Ticket{Incarnation: o.m.state.incarnation, Number: s.ticketNumber}}
}

func (o *leader) sendTerminalNotice(to wire.Address, kind wire.Kind, header wire.StreamHeader, why wire.Refusal) {
	if to != wire.Everyone {
		o.m.Send(toTerminal(to), kind, &wire.Notice{StreamHeader: header, Epoch: o.m.epoch(), Return: to, Refusal: why})
	}
}

func (o *leader) onOpen(from wire.Address, n *wire.Notice) {
	st := &o.m.state
	switch s := st.streams.Get(n.Stream); {
	case s != nil:
		s.led.heard = o.m.now
		o.sendTerminalNotice(from, wire.KindOpened, o.ticketOf(s), 0)
	case o.opening.Get(n.Stream) != nil:
	case st.streams.Len()+o.opening.Len() >= o.m.Config.Limits.Streams:
		o.sendTerminalNotice(from, wire.KindRefused, n.StreamHeader, wire.RefusedStreams)
	default:
		o.opening.Add(n.Stream, &from)
		o.add(&op{kind: opOpen, stream: n.Stream, handOver: n.HandOver, data: n.Terminal})
	}
}

// lookUp returns the stream that a terminal names, if that still takes part in it.
func (o *leader) lookUp(from wire.Address, header wire.StreamHeader) *leaderStream {
	st := &o.m.state
	s := st.streams.Get(header.Stream)
	switch {
	case s != nil && !s.detached && o.ticketOf(s).Ticket == header.Ticket:
		s.led.address, s.led.heard = from, o.m.now
		if !s.led.detaching {
			return s.led
		}
	case header.Ticket.Incarnation != st.incarnation || header.Ticket.Number <= st.opened: // Or a later leader issued it.
		o.sendTerminalNotice(from, wire.KindRefused, wire.StreamHeader{Stream: header.Stream, Ticket: header.Ticket}, wire.RefusedUnknown)
	}
	return nil
}

func (o *leader) onRequests(h *wire.Header, seg *wire.Segment, body []byte) {
	d := o.lookUp(h.Sender.Address(), seg.StreamHeader)
	switch {
	case d == nil:
	case d.handOver && !d.rejecting && seg.Acked.Outcomes > d.proposed:
		o.detach(d) // Every node has lost requests that it held in memory. A gap must not pass unseen.
	default:
		o.m.Relay.Record(o.m.now, h, wire.KindSegment, body)
	}
}

func (o *leader) detach(d *leaderStream) {
	d.detaching = true
	o.add(&op{kind: opDetach, stream: d.id})
}

func (o *leader) onApplied(s *stream, kind opKind, ended bool) {
	if s.led == nil {
		o.assign(s)
	}
	d := s.led
	switch kind {
	case opOpen:
		if asker := o.opening.Get(s.id); asker != nil {
			o.opening.Remove(s.id)
			o.sendTerminalNotice(*asker, wire.KindOpened, o.ticketOf(s), 0)
		}
	case opBind, opUnbind:
		d.binding, d.acked = false, later(d.acked, s.done)
	default:
	}
	if s.detached && d.address != wire.Everyone {
		o.sendTerminalNotice(d.address, wire.KindRefused, o.ticketOf(s), wire.RefusedUnknown)
		d.address = wire.Everyone
		if !d.handle.Gone() {
			d.handle.Drop()
		}
	}
	d.ended = ended
	if ended {
		o.dismiss(d)
	}
	o.notify(d)
}

// work does what can be done for the streams, and reports whether it proposed an entry.
func (o *leader) work() bool {
	for o.notified.Len() > 0 {
		if d := o.notified.Pop(); !d.ended {
			o.serve(d)
			d.isNotified = false
		}
	}
	return o.propose()
}

func (o *leader) serve(d *leaderStream) {
	attached := !d.handle.Gone() && !d.detaching
	switch {
	case d.handOver || d.detached:
		d.acked = later(d.acked, d.answered) // Nobody will read them.
	case attached:
		d.acked = later(d.acked, d.handle.Acked())
	}
	o.deliver(d)
	if attached {
		o.answer(d)
		enqueue(&o.proposing, d, &d.isProposing)
	}
	// Marks are sent with runs where they can be, so that a lone request costs one entry.
	if d.acked.Outcomes-d.marked.Outcomes >= queues.MaxWindow/4 || d.detached && d.acked.Outcomes >= d.last {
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
func (o *leader) answer(d *leaderStream) {
	p := d.handle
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

func (o *leader) onBeat() {
	m := o.m
	o.retry()
	o.repeatCloses()
	if m.now < o.sweepAt {
		return
	}
	o.sweepAt = m.now.Add(m.Keepalive())
	for s := range m.state.streams.All() {
		d := s.led
		if !d.detaching && m.now.Sub(d.heard) > m.Config.Upstream.StreamTimeout {
			o.detach(d)
		}
		if d.link != nil && m.now.Sub(d.heard) > m.Keepalive()/4 {
			d.requests.Trim()
			d.answers.Trim()
		}
	}
}

// flush sends to the upstream, and returns when Advance must next be called.
func (o *leader) flush() mono.Time {
	if next := o.hop.Flush(o.m.now); o.notified.Len() == 0 {
		return next
	}
	return o.m.now
}

// describe gives the three queues. All that has not been sent is pending, accepted or not.
func (o *leader) describe(n *report.Node) {
	var sum wire.Depths
	for s := range o.m.state.streams.All() {
		d := s.led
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
