package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A timeout resends nothing. It sends a poll, and the ack shows what is
// missing, so a slow or absent peer costs a few bytes for the whole path.
const (
	// The first polls stay frequent, since they are also the evidence that
	// shows up a deaf primary.
	quickTries = 32
	quickRetry = 20 * time.Millisecond
	slowRetry  = 250 * time.Millisecond
	// stallTries is when a path stops sending anything but polls.
	stallTries = 3

	// firstCheck is how soon a peer that has acked all our items is asked whether it
	// still holds them. Each check asks about checkLinks streams at most.
	firstCheck = 10 * time.Millisecond
	checkLinks = 4

	// A full peer is tried by trialLinks streams at once, and by trialsPerSuccess more for
	// each that finds room.
	trialLinks       = 16
	trialsPerSuccess = 4

	// headerDelay is how long news of Acked waits for data to ride on.
	headerDelay = 2 * time.Millisecond
)

// A timer is a path's deadlines.
//
// Always: wakeAt is no later than any of them, rounded up to the grain.
type timer struct {
	wakeAt mono.Time // This is the key in the hop's heap, or Never if the path is not in it.
	index  int

	retryAt mono.Time
	tries   int // So many timeouts have passed since the last ack.
	stalled bool

	checkAt  mono.Time
	checks   int  // So many checks have passed since the last data.
	sentData bool // Data has gone in the flush that is running.

	soonAt mono.Time // It counts only while a link is in that queue.

	trialAt mono.Time
	trials  int // So many rounds of trials have passed since one found room.
}

// backoff returns how long to wait for an answer after so many tries that got none.
func (p *Path) backoff(tries int) time.Duration {
	if tries >= quickTries {
		return slowRetry
	}
	timeout := p.roundTrip.timeout()
	return max(timeout, min(timeout<<min(tries, 8), quickRetry))
}

// ackTimeout is how long data may go without an ack before one is asked for.
func (p *Path) ackTimeout() time.Duration {
	return max(p.roundTrip.timeout(), min(p.answerTime.timeout(), quickRetry))
}

// waiting reports whether the path needs an ack.
func (p *Path) waiting() bool { return p.flights.Len() > 0 || p.polled }

func (p *Path) rearm(now mono.Time) {
	switch {
	case !p.waiting():
		p.retryAt = mono.Never
	case !p.polled && p.tries == 0:
		p.retryAt = now.Add(p.ackTimeout())
	default:
		p.retryAt = now.Add(p.backoff(p.tries))
	}
	p.hop.timers.wake(p, p.retryAt)
}

func (p *Path) deadline() mono.Time {
	due := min(p.retryAt, p.checkAt, p.trialAt)
	if p.soon.Len() > 0 {
		due = min(due, p.soonAt)
	}
	return due
}

func (p *Path) onTimer(now mono.Time) {
	if p.soon.Len() > 0 && p.soonAt <= now {
		p.sendHeaders(now)
	}
	if p.retryAt <= now {
		p.retry()
	}
	if p.checkAt <= now {
		p.checks++
		p.Check()
		p.planCheck(now)
	}
	if p.trialAt <= now {
		p.trials++
		p.grantTrials(trialLinks)
		p.trialAt = mono.Never
		p.planTrials(now)
	}
	p.hop.timers.wake(p, p.deadline())
}

func (p *Path) retry() {
	p.retryAt = mono.Never // Sending rearms it.
	if p.links == 0 {
		// The peer may have gone with its last stream, and no ack is needed any more.
		p.clearQueues()
		p.dropFlights()
		return
	}
	p.Stats.Timeouts++
	p.tries++
	p.stalled = p.tries >= stallTries
	if p.tries >= quickTries {
		p.prune()
	}
	p.polled = false // Time the new poll, not the lost one.
	p.Poll()
}

// Check polls a few of the streams that have items outstanding. Nodes pass such polls
// on, so they show whether the whole way still works, and still leads to the same process.
func (p *Path) Check() { p.holders.poll(checkLinks) }

func (p *Path) planCheck(now mono.Time) {
	p.checkAt = mono.Never
	if limit := p.hop.Keepalive; limit > 0 && len(p.holders.links) > 0 {
		p.checkAt = now.Add(min(max(firstCheck, 2*p.ackTimeout())<<min(p.checks, 16), limit))
		p.hop.timers.wake(p, p.checkAt)
	}
}

// SendHeaderSoon sends the header shortly, unless a segment goes before then.
func (l *Link) SendHeaderSoon(now mono.Time) {
	p := l.path
	if l.headerAt != mono.Never || l.silent() {
		return
	}
	l.headerAt = now.Add(headerDelay)
	if p.soon.Len() == 0 {
		p.soonAt = l.headerAt
		p.hop.timers.wake(p, p.soonAt)
	}
	p.soon.push(l, inSoon)
}

func (p *Path) sendHeaders(now mono.Time) {
	p.soonAt = mono.Never
	for range p.soon.Len() {
		switch l := p.soon.pop(inSoon); {
		case l.headerAt <= now:
			l.headerAt = mono.Never
			l.SendHeader()
		case l.headerAt != mono.Never:
			p.soon.push(l, inSoon)
			p.soonAt = min(p.soonAt, l.headerAt)
		}
	}
}

// awaitTrial queues a link whose peer is full.
func (p *Path) awaitTrial(now mono.Time, l *Link) {
	p.blocked.push(l, inBlocked)
	p.planTrials(now)
}

func (p *Path) planTrials(now mono.Time) {
	if p.blocked.Len() == 0 || p.trialAt != mono.Never {
		return
	}
	wait := p.backoff(p.trials)
	if p.blocked.Len() > trialLinks { // Some streams have not had their trial yet.
		wait = min(wait, quickRetry)
	}
	p.trialAt = now.Add(wait)
	p.hop.timers.wake(p, p.trialAt)
}

// onRoom is called when a peer that was full has taken an item.
func (p *Path) onRoom() {
	p.trials = 0
	p.grantTrials(trialsPerSuccess)
}

func (p *Path) grantTrials(n int) {
	for n > 0 && p.blocked.Len() > 0 {
		if l := p.blocked.pop(inBlocked); l.blocked && !l.closed {
			l.grantTrial()
			n--
		}
	}
}
