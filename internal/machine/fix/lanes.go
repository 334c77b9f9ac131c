package fix

import (
	"encoding/binary"

	tag "github.com/understudy-ha/understudy/fix"
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// turnOrders is how many orders a lane writes before the next has its turn.
const turnOrders = 64

// A lane is one stream's way to the venue.
type lane struct {
	stream *receiver.Stream
	key    streamKey
	prefix string
	owner  ownerID
	unfit  error // It is why the stream's terminal cannot use the session.

	orders  container.FIFO[*order] // They are in order, and the first has no outcome.
	decided int                    // So many of them have been dealt with on this connection.
	written wire.Seq               // This node has written no later request, on any connection.

	// These hold for one connection, from the stream's roll call on.
	cleared bool
	through wire.Seq // The venue may have consumed the requests up to here.
	resend  wire.Seq // This one goes with PossResend.
	isReady bool
}

type lanes struct {
	byStream container.Table[*receiver.Stream, lane]
	ready    container.FIFO[*lane]
	waiting  map[idHash]*order // They wait for their replies, and are listed by ClOrdID.
	spare    []*order
	unmarked int // So many runs have been announced since the marks were repeated.
}

func (m *Machine) laneOf(s *receiver.Stream) *lane {
	l := m.byStream.Get(s)
	if l == nil {
		l = &lane{stream: s, key: streamKey{s.ID(), s.Ticket()}}
		l.prefix, l.unfit = m.names.prefix(s.Terminal())
		l.owner = m.names.owner([]byte(l.prefix))
		m.byStream.Add(s, l)
	}
	return l
}

// onOwned finds how far a stream may have got at the venue. Once the session is open, it
// is called only for a stream that was opened, or whose roll was called, since. So no
// later request can have been written by another node and consumed.
func (m *Machine) onOwned(s *receiver.Stream) {
	l := m.laneOf(s)
	if m.state != open && s.Fresh() && m.numbering.proved > 0 {
		// The venue had passed that number before the stream's ticket was issued.
		m.announce(m.numbers.encodeMark(m.book.period, l.key, mark{below: m.numbering.proved}))
	}
	if m.state != open || l.cleared {
		return
	}
	numbered := max(s.MaybeRanThrough(), l.written)
	l.cleared, l.through = true, numbered
	if known, ok := m.numbering.marks[l.key]; ok && known.below >= m.floor {
		l.through = min(l.through, known.through)
	}
	l.through = max(l.through, s.Settled())
	if m.resends && l.through < numbered && (m.lastSlot == nil || m.lastSlot.stream == l.key) {
		l.resend = l.through + 1
	}
	m.announceMark(l)
	m.schedule(l)
}

func (m *Machine) announceMark(l *lane) {
	through := l.through
	if known := m.numbering.marks[l.key]; known.below > m.first {
		through = max(through, known.through) // This connection has written some of its requests.
	}
	m.announce(m.numbers.encodeMark(m.book.period, l.key, mark{m.announced, through}))
}

// closeLanes leaves every order to be decided on afresh, by the next connection.
func (m *Machine) closeLanes() {
	for l := range m.byStream.All() {
		l.cleared, l.decided, l.resend = false, 0, 0
		for i := range l.orders.Len() {
			(*l.orders.At(i)).writtenAt = 0
		}
	}
}

func (m *Machine) schedule(l *lane) {
	if !l.isReady && l.cleared && l.decided < l.orders.Len() {
		l.isReady = true
		m.ready.Push(l)
	}
}

func (m *Machine) takeOrder(d *receiver.Delivery) {
	l := m.laneOf(d.Stream)
	if len(m.spare) == 0 {
		m.spare = append(m.spare, new(order))
	}
	o := m.spare[len(m.spare)-1]
	*o = order{Delivery: *d, lane: l, fields: o.fields[:0], staleAt: mono.Never}
	err := l.unfit
	if err == nil {
		err = o.parse(m.cfg, l.prefix, m.log.hash)
	}
	if err != nil {
		m.noteRefusal(d.Stream.Terminal(), d.Body, err.Error())
		m.streams.Answer(d.Stream, d.Seq, wire.Rejected, []byte(err.Error()))
		return
	}
	m.spare = m.spare[:len(m.spare)-1]
	o.asked = fingerprintOf(d.Stream.Terminal(), o.msgType, o.fields)
	o.doubtful = d.Redelivered && d.Seq > d.Stream.MaybeRanThrough()
	if d.Deadline != 0 {
		o.staleAt = m.now.Add(m.streams.TimeLeft(m.now, d))
	} else if limit := m.env.Config.DefaultDeadline(d.Body); limit > 0 {
		o.staleAt = m.now.Add(limit) // A Processor has made it an order, which its terminal could not know.
	}
	l.orders.Push(o)
	m.schedule(l)
}

// writeOrders lets the lanes take turns, and returns when it must next be called.
func (m *Machine) writeOrders() mono.Time {
	for m.state == open && m.ready.Len() > 0 && m.mayWrite() {
		l := m.ready.Pop()
		l.isReady = false
		if m.writeLane(l) {
			m.schedule(l)
		}
	}
	if m.state != open {
		return mono.Never
	}
	if m.next-m.tested >= m.window/2 {
		m.test()
	}
	m.announceEmpty(m.next)
	if m.unmarked > keptRuns/4 {
		m.repeatMarks()
	}
	if m.ready.Len() > 0 && m.due > m.now {
		return m.due
	}
	return mono.Never
}

// mayWrite leaves the end of the window to the session's own messages, whose slots would
// otherwise be holes to the next holder.
func (m *Machine) mayWrite() bool { return m.next < m.limit()-m.window/4 && m.due <= m.now }

func (m *Machine) repeatMarks() {
	m.unmarked = 0
	for l := range m.byStream.All() {
		if l.cleared {
			m.announceMark(l)
		}
	}
}

// writeLane reports whether the lane can go on. One that is halted waits for the sweep.
func (m *Machine) writeLane(l *lane) bool {
	var slots run
	defer m.announceRun(&slots)
	for n := 0; n < turnOrders && l.decided < l.orders.Len() && m.mayWrite(); n++ {
		o := *l.orders.At(l.decided)
		sends := !o.answered && l.cleared && m.needsSending(o)
		if !l.cleared || sends && (l.stream.Ending() != receiver.Live || m.streams.Stops(l.stream.Terminal(), l.key.id, o.Seq)) {
			return false
		}
		l.decided++
		if sends {
			m.writeOrder(o, &slots)
		}
		m.release(l)
	}
	return true
}

func (m *Machine) announceRun(slots *run) {
	if slots.seq != 0 {
		m.announce(m.numbers.encodeRun(m.book.period, *slots))
		m.unmarked++
		*slots = run{}
	}
}

// needsSending deals with an order that must not be written, and reports whether it is none such.
func (m *Machine) needsSending(o *order) bool {
	l, asks := o.lane, o.msgType == fixwire.StatusRequest
	u := m.book.uses[o.clOrdID]
	used := !asks && (u.reply != 0 || u.order != 0 && !m.numbering.skipped(u.order))
	switch {
	case o.Seq <= l.stream.Settled():
		m.finish(o, wire.Unknown, []byte("another node has answered it"))
	case used && !o.matches(u) && u.asked == 0:
		m.withhold(o, "its ClOrdID has been used in this period, for a request that only the feed now shows")
	case used && !o.matches(u):
		m.withhold(o, "its ClOrdID has been used in this period for another request")
	case used || !asks && o.mayHaveBeenSent():
		if !m.replyFromLog(o) {
			m.await(o)
		}
	case m.now > o.staleAt:
		m.withhold(o, "its deadline had passed")
	case o.orderID != 0 && m.log.isAnothers(o.orderID, l.owner):
		m.withhold(o, "its OrderID (37) is another terminal's")
	default:
		return true
	}
	return false
}

// writeOrder adds the order's slot to a run. A status request has none, since it may be repeated.
func (m *Machine) writeOrder(o *order, slots *run) {
	l := o.lane
	m.unwait(o)
	m.await(o)
	o.writtenAt = m.next
	m.counts.Orders++
	if o.msgType == fixwire.StatusRequest {
		m.announceRun(slots)
		m.note(record{sort: factSent, number: o.writtenAt, terminal: []byte(l.stream.Terminal()), message: m.write(o.msgType, o.fields)})
		return
	}
	if slots.end != m.next || slots.seq+wire.Seq(slots.end-slots.first) != o.Seq {
		m.announceRun(slots)
		m.announceEmpty(m.next)
		*slots = run{first: m.next, stream: l.key, seq: o.Seq}
	}
	fields := o.fields
	if o.Seq == l.resend {
		m.fields = append(tag.Append(m.fields[:0], fixwire.PossResend, "Y"), fields...)
		fields = m.fields
	}
	m.answer = append(m.answer[:0], l.stream.Terminal()...)
	fact := m.encode(&record{sort: factOrder, number: o.writtenAt, terminal: m.answer, message: m.write(o.msgType, fields)})
	slots.end, m.announced, l.written = m.next, m.next, max(l.written, o.Seq)
	m.log.addOrder(m.book, o.writtenAt, fact)
	m.node.Facts.Record(m.now, fact)
	m.announceUse(o)
}

// announceUse sends the ClOrdID along with the slot. The whole order may still be queued when
// this node dies, and the next holder would then take a repeat of it for a new order.
func (m *Machine) announceUse(o *order) {
	m.book.addUse(o.clOrdID, o.writtenAt, o.asked)
	var asked [8]byte
	binary.BigEndian.PutUint64(asked[:], uint64(o.asked))
	m.node.Facts.Announce(m.now, m.encode(&record{sort: factUse, number: o.writtenAt, detail: asked[:], message: tag.Get(o.fields, tag.ClOrdID)}))
}
