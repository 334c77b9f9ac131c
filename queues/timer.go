package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A timeout resends nothing. It sends a poll, and the receipt shows what is
// missing, so a slow or absent peer costs a few bytes per stream.
const (
	// The first polls stay frequent, since they are also the evidence that
	// shows up a deaf primary.
	quickTries = 32
	quickRetry = 20 * time.Millisecond
	slowRetry  = 250 * time.Millisecond
	// stallTries is when a link stops taking up its path's window.
	stallTries = 3

	// firstCheck is how soon a peer that holds all our items is asked whether it
	// still does. It may have forgotten them.
	firstCheck = 10 * time.Millisecond
	// ackDelay is how long news of Acked waits for data to ride on.
	ackDelay = 2 * time.Millisecond
)

// A timer is a link's deadlines.
//
// Always: an open link's wakeAt is no later than either deadline, rounded up to the grain.
type timer struct {
	wakeAt    mono.Time // This is the key in the hop's heap, or Never if the link is not in it.
	index     int
	retryAt   mono.Time
	receiptAt mono.Time
	tries     int // So many timeouts have passed since the last progress.
	quiet     int // So many checks have passed since the last data.
}

// Backoff returns how long to wait for an answer after so many tries that got
// none, for records that are repeated outside a link.
func (p *Path) Backoff(tries int) time.Duration {
	if tries >= quickTries {
		return slowRetry
	}
	timeout := p.roundTrip.timeout()
	return max(timeout, min(timeout<<min(tries, 8), quickRetry))
}

// receiptTimeout is how long data may go without a receipt before one is asked for.
func (p *Path) receiptTimeout() time.Duration {
	return max(p.roundTrip.timeout(), min(p.answerTime.timeout(), quickRetry))
}

// SendReceiptSoon sends the header shortly, unless a segment goes before then.
func (l *Link) SendReceiptSoon(now mono.Time) {
	if l.receiptAt == mono.Never && !l.silent() {
		l.receiptAt = now.Add(ackDelay)
		l.path.hop.timers.wake(l, l.receiptAt)
	}
}

// waiting reports whether the link needs a receipt to go on.
func (l *Link) waiting() bool { return l.flights.Len() > 0 || l.polled || l.blocked }

func (l *Link) rearm(now mono.Time) {
	h := l.path.hop
	switch {
	case l.silent():
		l.retryAt = mono.Never
	case l.flights.Len() > 0 && !l.polled && !l.blocked && l.tries == 0:
		l.retryAt = now.Add(l.path.receiptTimeout())
	case l.waiting() && (l.tries < quickTries || h.Keepalive > 0):
		l.retryAt = now.Add(l.path.Backoff(l.tries))
	case h.Keepalive == 0:
		l.retryAt = mono.Never
	case l.out.Len() > 0:
		l.retryAt = now.Add(min(max(firstCheck, 2*l.path.receiptTimeout())<<min(l.quiet, 16), h.Keepalive))
	default:
		l.retryAt = now.Add(h.Keepalive)
	}
	h.timers.wake(l, l.retryAt)
}

func (l *Link) onTimer(now mono.Time) {
	if l.receiptAt <= now {
		l.receiptAt = mono.Never
		l.SendReceipt()
	}
	if l.retryAt <= now {
		l.retry()
		l.retryAt = mono.Never // Sending rearms it.
	}
	l.path.hop.timers.wake(l, min(l.retryAt, l.receiptAt))
}

func (l *Link) retry() {
	switch {
	case !l.waiting():
		l.quiet++
	case l.flights.Len() == 0 && !l.polled:
		l.tries++
		l.trial = true
		l.blocked = l.sendable()
		if l.blocked {
			l.wake()
		}
	default:
		l.tries++
		l.path.Stats.Timeouts++
		if l.tries >= stallTries {
			l.stalled = true
			l.releaseWindow()
		}
	}
	l.polled = false // Time the new poll, not the lost one.
	l.Poll()
}
