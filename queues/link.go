package queues

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// reorder is how far back a serial is taken to be late, rather than from a
// sender that has started again. Serials start at random and wrap.
const reorder = 4096

// A flight is a segment of data that no receipt has accounted for.
type flight struct {
	wire.Span
	sent   mono.Time
	serial uint32
	bytes  int // This is zero once the path has had its window back.
}

// A Link is one stream's end of one hop.
//
// Always:
//   - offered <= out.Have, and unsent runs to wire.End.
//   - The serials of flights rise within (settled, serial].
//   - isReady and receiptQueued say whether the link is in its path's queues, and
//     it is there if it has data or a receipt to send.
//   - A link that waits for a receipt will poll for it, unless it has given up.
type Link struct {
	path     *Path
	header   *wire.StreamHeader
	terminal []byte
	in, out  *Ring
	closed   bool

	// These fields are for receiving.
	seen uint32 // This is the peer's newest serial.
	full bool   // An item was refused since our last receipt.

	// These fields are for sending.
	offered  wire.Seq // Items up to here may go.
	unsent   spans    // The peer does not hold these, and they are not in flight.
	top      wire.Pos // Everything before this has been sent, or was held already.
	flights  container.FIFO[flight]
	serial   uint32 // Our last segment had this serial.
	settled  uint32 // No receipt has named a newer serial.
	unpolled int    // So many bytes have gone since the last poll.
	lastSent mono.Time

	receiptDue bool // A segment must go in the next flush.
	mustPoll   bool // It must ask for a receipt.
	polled     bool // pollSerial, sent at pollTime, awaits its receipt.
	pollSerial uint32
	pollTime   mono.Time

	stalled bool // The peer is silent: send only polls.
	blocked bool // The peer is full: send only trials.
	trial   bool // One segment may go although blocked.

	timer
	isReady, receiptQueued bool // The link is in path.ready, or in path.receipts.
}

// NewLink returns a link that fills in and sends out. Each segment repeats
// terminal and the current value of header.
func (p *Path) NewLink(header *wire.StreamHeader, terminal []byte, in, out *Ring) *Link {
	l := &Link{path: p, header: header, terminal: terminal, in: in, out: out, serial: p.hop.rand.Uint32()}
	l.settled = l.serial
	l.unsent = spans{{To: wire.End}}
	l.timer = timer{wakeAt: mono.Never, retryAt: mono.Never, receiptAt: mono.Never}
	return l
}

// Receive stores a segment's data and acts on its receipt.
func (l *Link) Receive(now mono.Time, s *wire.Segment) {
	stats := &l.path.Stats
	step := int32(s.Serial - l.seen)
	// A poll always counts. It may be from a new sender whose serials only look late,
	// and which would wait for a receipt until they caught up.
	if step > 0 || step < -reorder || s.Poll {
		l.seen = s.Serial
	}
	if len(s.Data) > 0 {
		l.quiet = 0
		stored := l.in.Store(s)
		if step > 1 && step < reorder {
			stats.Gaps++
			l.SendReceipt()
		}
		if stored.Repeated {
			stats.Repeated++
		}
		if stored.Refused {
			stats.Refused++
			l.full = true
			l.SendReceipt()
		}
	}
	if l.silent() {
		return
	}
	if s.Poll {
		l.SendReceipt()
	}
	if s.HasReceipt {
		l.onReceipt(now, &s.Receipt)
	}
	if l.retryAt == mono.Never && l.waiting() { // We had given up on the peer.
		l.tries = 0
		l.rearm(now)
	}
}

func (l *Link) onReceipt(now mono.Time, rc *wire.Receipt) {
	news := int32(rc.Seen - l.settled)
	if news < -reorder || int32(l.serial-rc.Seen) < 0 {
		// It names no segment of ours: the peer is new, and may lack anything.
		if l.out.Len() > 0 && !l.polled {
			l.Poll()
		}
		return
	}
	if news <= 0 {
		return
	}
	l.settled = rc.Seen
	if l.polled && int32(rc.Seen-l.pollSerial) >= 0 {
		l.polled = false
		l.path.roundTrip.measure(now.Sub(l.pollTime))
	}

	l.unsent = append(l.unsent[:0], wire.Span{From: rc.Have, To: wire.End})
	for _, held := range rc.Held {
		l.unsent.remove(held)
	}
	if l.top.Less(rc.Have) {
		l.top = rc.Have
	}
	// Segments keep their order on a LAN, so one sent before Seen that is not
	// held is lost. That holds for a resend too.
	var arrived, lost int
	if l.flights.Len() > 0 && int32(rc.Seen-l.flights.At(0).serial) >= 0 {
		l.path.answerTime.measure(min(now.Sub(l.flights.At(0).sent), quickRetry))
	}
	for l.flights.Len() > 0 && int32(rc.Seen-l.flights.At(0).serial) >= 0 {
		f := l.flights.Pop()
		if rc.Have.Less(f.To) && l.unsent.overlaps(f.Span) {
			lost += f.bytes
		} else {
			arrived += f.bytes
		}
	}
	l.skipFlights()

	l.stalled = false
	l.blocked = rc.Full || l.blocked && (arrived == 0 || lost > 0) && l.out.Len() > 0
	if l.blocked {
		l.path.release(arrived + lost) // One full stream is no sign of congestion.
	} else {
		l.tries = 0
		l.path.settle(arrived, lost)
	}
	due := l.retryAt
	l.rearm(now)
	if l.blocked && arrived+lost == 0 {
		// Keep the earlier deadline, so that a peer that keeps speaking cannot put
		// the next trial off for ever.
		l.retryAt = min(l.retryAt, due)
	}
	l.wake()
}

// skipFlights takes what is still in flight out of unsent.
func (l *Link) skipFlights() {
	var run wire.Span
	for i := range l.flights.Len() {
		f := l.flights.At(i)
		if f.From != run.To {
			l.unsent.remove(run)
			run.From = f.From
		}
		run.To = f.To
	}
	l.unsent.remove(run)
}

// Offer lets the items up to seq go. They must be whole.
func (l *Link) Offer(seq wire.Seq) {
	l.offered = seq
	l.wake()
}

// Sent returns the last item that has gone in full, or that the peer held.
func (l *Link) Sent() wire.Seq { return max(l.top.Seq, 1) - 1 }

// Begun is Sent, but counts an item that has gone in part.
func (l *Link) Begun() wire.Seq { return l.Sent() + wire.Seq(min(l.top.Offset, 1)) }

// LastSent returns when the link last sent anything.
func (l *Link) LastSent() mono.Time { return l.lastSent }

// Freed tells the link that items were freed from the ring it sends, which
// means that a full peer has room again.
func (l *Link) Freed(now mono.Time) {
	l.quiet = 0
	if l.blocked {
		l.trial, l.tries = true, 0
		l.wake()
	}
	if !l.waiting() {
		l.rearm(now)
	}
}

// SendReceipt sends the header and a receipt in the next flush.
func (l *Link) SendReceipt() {
	if l.silent() {
		return
	}
	l.receiptDue = true
	if !l.receiptQueued {
		l.receiptQueued = true
		l.path.receipts.Push(l)
		l.path.activate()
	}
}

// Poll is like SendReceipt, but is repeated until the peer answers with a receipt.
func (l *Link) Poll() {
	l.mustPoll = true
	l.SendReceipt()
}

// Repoll asks a new peer what it holds, without the backoff that the old one earned.
func (l *Link) Repoll() {
	l.tries, l.polled, l.retryAt = 0, false, mono.Never
	l.Poll()
}

// Restart forgets what was sent, and sends all that is offered, in order.
func (l *Link) Restart() {
	l.releaseWindow()
	l.flights = container.FIFO[flight]{}
	l.unsent, l.top = append(l.unsent[:0], wire.Span{To: wire.End}), wire.Pos{}
	l.stalled, l.blocked, l.full = false, false, false
	l.Repoll()
	l.wake()
}

// Close ends the link. Its rings are the caller's to release.
func (l *Link) Close() {
	l.closed = true
	l.releaseWindow()
	l.path.hop.timers.cancel(l)
}

// releaseWindow gives the window that this link's flights take back to the path.
func (l *Link) releaseWindow() {
	for i := range l.flights.Len() {
		f := l.flights.At(i)
		l.path.release(f.bytes)
		f.bytes = 0
	}
}

func (l *Link) silent() bool { return l.closed || l.path.hop.Muted }
