package queues

import (
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// fragmentHead is the most that a fragment adds to a segment's head.
	fragmentHead = 3 + 8 + 3
	// minFragment is the least that is worth starting in a part-filled packet.
	minFragment = 128
)

// sendable reports whether the link has data that it may send now.
func (l *Link) sendable() bool {
	if l.silent() || l.stalled || l.blocked && !l.trial {
		return false
	}
	if first := wire.Start(l.out.base + 1); l.unsent[0].From.Less(first) {
		l.unsent.remove(wire.Span{To: first})
	}
	return l.unsent[0].From.Seq <= l.offered
}

func (l *Link) wake() {
	if !l.isReady && l.sendable() {
		l.isReady = true
		l.path.ready.Push(l)
		l.path.activate()
	}
}

// sendData is the link's turn on its path.
func (l *Link) sendData(now mono.Time) {
	p := l.path
	l.isReady = false
	urgent := l.blocked
	for n, more := 0, l.sendable(); more; n++ {
		body, span := l.packData(n == 0)
		if span.From.Less(l.top) {
			p.Stats.Resent++
			urgent = true
		}
		if l.top.Less(span.To) {
			l.top = span.To
		}
		if span.To == l.unsent[0].To {
			l.unsent.remove(span)
		} else {
			l.unsent[0].From = span.To
		}
		wasWaiting := l.waiting()
		l.flights.Push(flight{Span: span, serial: l.serial, bytes: len(body), sent: now})
		p.inFlight += len(body)
		l.unpolled += len(body)
		l.trial, l.quiet = false, 0

		more = n+1 < quantum && p.inFlight < p.window && l.sendable()
		// Receipts ride on answers for free, so ask for one only when the window
		// needs it or a repair is at stake.
		if l.unpolled >= p.window/4 || !more && (urgent || p.inFlight >= p.window/2) {
			l.mustPoll = true
		}
		l.finish(now, body, wasWaiting)
	}
	l.wake()
}

// packData starts a segment with as much of the first span of unsent as fits.
func (l *Link) packData(withReceipt bool) (body []byte, span wire.Span) {
	h, next := l.path.hop, l.unsent[0]
	seq := next.From.Seq
	item := l.out.Item(seq)
	s := l.newSegment(withReceipt)
	s.First = seq
	h.head = s.AppendHead(h.head[:0])

	if need := len(h.head) + wire.ItemSize(len(item)); next.From.Offset == 0 && next.To.Seq > seq && need <= h.out.Room() {
		body = append(h.out.Begin(l.route(), need), h.head...)
		for last := min(next.To.Seq-1, l.offered); seq <= last; {
			var run []byte
			run, seq = l.out.run(seq, last, cap(body)-len(body))
			if len(run) == 0 {
				break
			}
			body = append(body, run...)
		}
		return body, wire.Span{From: next.From, To: wire.Start(seq)}
	}

	from, to := int(next.From.Offset), len(item)
	if next.To.Seq == seq {
		to = min(to, int(next.To.Offset))
	}
	if from >= len(item) {
		// The peer is assembling a longer version, by another primary. Any fragment
		// of ours makes it start again.
		from = 0
	}
	s.IsFragment, s.Fragment = true, wire.Fragment{Length: uint32(len(item)), Digest: l.out.digest(seq), Offset: uint32(from)}
	body = s.AppendHead(h.out.Begin(l.route(), min(len(h.head)+fragmentHead+minFragment, h.out.Room())))
	n := min(to-from, cap(body)-len(body))
	span = fragmentSpan(seq, s.Fragment, n)
	if span.From != next.From || next.To.Less(span.To) {
		span = wire.Span{From: next.From, To: next.To}
		if next.To.Seq > seq {
			span.To = wire.Start(seq + 1)
		}
	}
	return append(body, item[from:from+n]...), span
}

// sendDueReceipt sends an empty segment, unless data has carried the receipt already.
func (l *Link) sendDueReceipt(now mono.Time) {
	l.receiptQueued = false
	if !l.receiptDue || l.silent() {
		return
	}
	h := l.path.hop
	h.head = l.newSegment(true).AppendHead(h.head[:0])
	l.finish(now, append(h.out.Begin(l.route(), len(h.head)), h.head...), l.waiting())
}

func (l *Link) route() wire.Route { return wire.Route{Audience: l.path.hop.audience, To: l.path.to} }

func (l *Link) newSegment(withReceipt bool) *wire.Segment {
	h := l.path.hop
	s := &h.segment
	l.serial++
	s.StreamHeader, s.Epoch, s.Terminal, s.Serial = *l.header, h.Epoch, l.terminal, l.serial
	s.HasReceipt, s.First, s.IsFragment = withReceipt, 0, false
	if withReceipt {
		l.in.describe(&s.Receipt)
		s.Receipt.Seen, s.Receipt.Full = l.seen, l.full
		l.full, l.receiptDue, l.receiptAt = false, false, mono.Never
	}
	return s
}

func (l *Link) finish(now mono.Time, body []byte, wasWaiting bool) {
	// A timeout runs from the oldest segment that awaits a receipt, or from a poll.
	rearm := !wasWaiting || l.retryAt == mono.Never
	if l.mustPoll {
		wire.SetPoll(body)
		l.mustPoll, l.unpolled = false, 0
		if !l.polled {
			l.polled, l.pollSerial, l.pollTime = true, l.serial, now
			rearm = true
		}
	}
	l.path.hop.out.End(wire.KindSegment, body)
	l.lastSent = now
	if rearm {
		l.rearm(now)
	}
}
