package queues

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// minFragment is the least that is worth starting in a part-filled frame.
const minFragment = 128

// sendable reports whether the link has data that it may send now.
func (l *Link) sendable() bool {
	if l.blocked && !l.trial {
		return false
	}
	switch first, next := wire.Start(l.out.base+1), &l.unsent[0]; {
	case !next.From.Less(first):
	case first.Less(next.To):
		next.From = first
	default:
		l.unsent.remove(wire.Span{To: first})
	}
	return l.unsent[0].From.Seq <= l.offered
}

// takeTurn sends until the link is done, or the path has so many bytes in flight.
func (l *Link) takeTurn(now mono.Time, until int) {
	if l.closed {
		return
	}
	// Data carries the header too.
	if l.due > headerControl || l.due == headerControl && !l.sendable() {
		l.sendControl(now)
	}
	for l.path.window.inFlight < until && l.sendable() {
		l.sendData(now)
	}
	l.wake()
}

func (l *Link) sendControl(now mono.Time) {
	p := l.path
	s := l.newSegment(wire.NoData)
	s.Poll, s.HasReceipt = l.due == pollControl, l.due >= receiptControl
	if s.HasReceipt {
		l.in.describe(&s.Receipt)
		s.Receipt.Full = l.full
	}
	p.beginSegment(now, s, 0)
	p.mustPoll = true // No answer will carry the ack.
	l.endSegment(now, wire.Span{}, l.due)
}

func (l *Link) sendData(now mono.Time) {
	p := l.path
	span, whole := l.packItems(now)
	if !whole {
		span = l.packFragment(now)
	}
	if span.From.Less(l.top) {
		p.Stats.Resent++
		p.mustPoll = true // A repair is at stake.
	}
	if l.top.Less(span.To) {
		l.top = span.To
	}
	if span.To == l.unsent[0].To {
		l.unsent.remove(span)
	} else {
		l.unsent[0].From = span.To
	}
	l.endSegment(now, span, noControl)
	if l.blocked {
		l.trial, p.mustPoll = false, true
		p.awaitTrial(now, l)
	}
	p.sentData = true
	p.hop.contention.onData(now, l)
}

// packItems writes a segment with as many whole items of the first span of unsent as fit.
// It reports false if the first must go in fragments.
func (l *Link) packItems(now mono.Time) (span wire.Span, ok bool) {
	w, next := &l.path.hop.writer, l.unsent[0]
	seq, last := next.From.Seq, min(next.To.Seq-1, l.offered)
	need := wire.ItemSize(len(l.out.Item(seq)))
	if next.From.Offset > 0 || last < seq || need > l.path.hop.out.Room() {
		return span, false
	}
	s := l.newSegment(wire.ItemRun)
	s.First = seq
	if last == seq {
		s.Shape = wire.OneItem
	}
	if l.path.beginSegment(now, s, need) < need {
		w.cancelSegment()
		return span, false
	}
	for seq <= last {
		var run []byte
		run, seq = l.out.run(seq, last, w.room())
		if len(run) == 0 {
			break
		}
		w.body = append(w.body, run...)
	}
	return wire.Span{From: next.From, To: wire.Start(seq)}, true
}

// packFragment writes a segment with as much of the first unsent item as fits.
func (l *Link) packFragment(now mono.Time) wire.Span {
	w, next := &l.path.hop.writer, l.unsent[0]
	seq := next.From.Seq
	item := l.out.Item(seq)
	from, to := int(next.From.Offset), len(item)
	if next.To.Seq == seq {
		to = min(to, int(next.To.Offset))
	}
	if from >= len(item) {
		// The peer is assembling a longer version, by another primary. Any fragment
		// of ours makes it start again.
		from = 0
	}
	s := l.newSegment(wire.ItemPart)
	s.First, s.Fragment = seq, wire.Fragment{Length: uint32(len(item)), Digest: l.out.digest(seq), Offset: uint32(from)}
	n := min(to-from, l.path.beginSegment(now, s, min(to-from, minFragment)))
	w.body = append(w.body, item[from:from+n]...)
	span := fragmentSpan(seq, s.Fragment, n)
	if span.From != next.From || next.To.Less(span.To) {
		span = next
		if next.To.Seq > seq {
			span.To = wire.Start(seq + 1)
		}
	}
	return span
}

func (l *Link) newSegment(shape wire.Shape) *wire.Segment {
	s := &l.path.hop.writer.segment
	s.StreamHeader, s.Origin, s.Shape = *l.header, l.origin, shape
	s.Poll, s.HasReceipt = l.blocked, false // The receipt says how a trial went.
	return s
}

// endSegment completes the segment that is being written, and puts it in flight.
func (l *Link) endSegment(now mono.Time, span wire.Span, c control) {
	p := l.path
	size := p.hop.writer.endSegment()
	p.flights.Push(flight{Span: span, link: l, previous: l.lastFlight, sent: now, serial: p.serial, bytes: int32(size), control: c})
	p.window.inFlight += size
	p.unpolled += size
	l.lastFlight = p.landed + flightNumber(p.flights.Len())
	l.due, l.headerAt = noControl, mono.Never
}
