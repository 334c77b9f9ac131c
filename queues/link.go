package queues

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A control is a reason to send a segment that has no data. Each includes those before it.
type control uint8

const (
	noControl      control = iota
	headerControl          // The peer should hear the stream's header.
	receiptControl         // It should hear what we hold.
	pollControl            // It should say what it holds.
)

// A Link is one stream's end of one path. It has no timer of its own.
//
// Always:
//   - offered <= out.Have, and unsent runs to wire.End.
//   - queued says which of its path's queues the link is in.
//   - It waits for a turn if it has anything to send, and for a trial if it is blocked.
//   - It is among its path's holders if it has offered items that are not freed.
type Link struct {
	_ noCopy

	path    *Path
	header  *wire.StreamHeader
	origin  wire.Origin
	in, out *Ring

	offered    wire.Seq // Items up to here may go.
	unsent     spans    // The peer does not hold these, and they are not in flight.
	top        wire.Pos // Everything before this has been sent, or was held already.
	lastFlight flightNumber
	headerAt   mono.Time // The header must go by then, or it is Never.
	lightFrom  mono.Time // Until then it does not contend as a light link. It is zero before the first data.
	holder     int       // It is the link's place among the holders, counted from 1.

	queued  queueSet
	due     control
	full    bool // We refused the last data that came.
	blocked bool // The peer is full, so only trials go.
	trial   bool // One segment may go although blocked.
	closed  bool

	firstUnsent [1]wire.Span // It spares a link that meets no loss an allocation.
}

// NewLink returns a link that fills in and sends out. Each segment repeats
// origin and the current value of header.
//
// If the peer may have sent to an earlier link of this stream, call
// [Link.SendReceipt] or [Link.Poll], or it will take those items to be held.
func (p *Path) NewLink(header *wire.StreamHeader, origin wire.Origin, in, out *Ring) *Link {
	l := new(Link)
	l.Init(p, header, origin, in, out)
	return l
}

// Init is [Path.NewLink] for a link that is part of its stream's struct. The link must
// never have been used, since a closed one may still be in its path's queues.
func (l *Link) Init(p *Path, header *wire.StreamHeader, origin wire.Origin, in, out *Ring) {
	*l = Link{path: p, header: header, origin: origin, in: in, out: out, headerAt: mono.Never}
	l.unsent = append(l.firstUnsent[:0], wire.Span{To: wire.End})
	p.links++
}

// Receive takes a segment of the frame that its path has just received.
func (l *Link) Receive(now mono.Time, s *wire.Segment) {
	if s.Shape != wire.NoData {
		l.store(s)
	}
	if s.Poll {
		l.SendReceipt()
	}
	if s.HasReceipt && !l.path.late && !l.silent() {
		l.onReceipt(now, &s.Receipt)
	}
}

// store sends a receipt wherever the frame's ack would not tell the whole truth.
func (l *Link) store(s *wire.Segment) {
	stored := l.in.Store(s)
	if stored == (Stored{}) && !l.full {
		return
	}
	if stored.Repeated {
		l.path.Stats.Repeated++
	}
	if stored.Refused {
		l.path.Stats.Refused++
	}
	l.full = stored.Refused
	l.SendReceipt()
}

// onReceipt replaces what acks have led us to believe. The ack in the same frame has
// settled every flight that the peer had seen, so the others are still to be judged.
func (l *Link) onReceipt(now mono.Time, rc *wire.Receipt) {
	p := l.path
	l.unsent = append(l.unsent[:0], wire.Span{From: rc.Have, To: wire.End})
	for _, held := range rc.Held {
		l.unsent.remove(held)
	}
	for f := p.flight(l.lastFlight); f != nil; f = p.flight(f.previous) {
		l.unsent.remove(f.Span)
	}
	if l.top.Less(rc.Have) {
		l.top = rc.Have
	}
	switch {
	case rc.Full:
		p.awaitTrial(now, l)
	case l.blocked:
		p.onRoom()
	}
	l.blocked = rc.Full
	l.wake()
}

// onLoss queues again what a lost segment carried.
func (l *Link) onLoss(f *flight) {
	if f.control == noControl {
		l.unsent.add(f.Span)
		l.trial = l.blocked
	}
	l.owe(f.control)
}

// Offer lets the items up to seq go. They must be whole.
func (l *Link) Offer(seq wire.Seq) {
	l.offered = seq
	if l.holder == 0 && !l.closed && l.holds() {
		l.path.holders.add(l)
	}
	l.wake()
}

// holds reports whether the link has items that are not yet freed.
func (l *Link) holds() bool { return l.out.Len() > 0 }

// Sent returns the last item that has gone in full, or that the peer held.
func (l *Link) Sent() wire.Seq { return max(l.top.Seq, 1) - 1 }

// Begun is Sent, but counts an item that has gone in part.
func (l *Link) Begun() wire.Seq { return l.Sent() + wire.Seq(min(l.top.Offset, 1)) }

// Freed tells the link that items were freed from the ring it sends, which
// means that a full peer has room again.
func (l *Link) Freed() {
	if l.blocked {
		l.grantTrial()
	}
}

func (l *Link) grantTrial() {
	l.trial = true
	l.wake()
}

// SendHeader tells the peer the stream's header in the link's next turn. Like all that
// a link sends, it goes again if it is lost.
func (l *Link) SendHeader() { l.owe(headerControl) }

// SendReceipt is like SendHeader, but also says what we hold.
func (l *Link) SendReceipt() { l.owe(receiptControl) }

// Poll is like SendReceipt, but also asks what the peer holds.
func (l *Link) Poll() {
	l.owe(pollControl)
	if l.path.stalled {
		l.path.Poll() // Whoever asks may know that the peer is back.
	}
}

// PollLater is like Poll, but lets the links that have work to do go first.
func (l *Link) PollLater() {
	if !l.silent() {
		l.path.later.push(l, inLater)
		l.path.activate()
	}
}

func (l *Link) owe(c control) {
	if !l.silent() {
		l.due = max(l.due, c)
		l.wake()
	}
}

// Restart forgets what was sent, and sends all that is offered, in order.
func (l *Link) Restart() {
	l.unsent, l.top = append(l.unsent[:0], wire.Span{To: wire.End}), wire.Pos{}
	l.due, l.headerAt, l.blocked, l.trial, l.full = noControl, mono.Never, false, false, false
	if l.holds() {
		l.Poll()
	}
}

// Close ends the link. Its rings are the caller's to release.
func (l *Link) Close() {
	l.closed = true
	l.path.links--
	l.path.holders.remove(l)
	l.path.hasClosed = true
}

func (l *Link) silent() bool { return l.closed || l.path.silent() }
