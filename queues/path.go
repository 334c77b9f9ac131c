package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The congestion window is counted in bytes. It loses twice what the network loses and
// gains a little each round trip. So it settles just above a full socket
// buffer, yet stray loss, which sending less would not cure, hardly dents it.
const (
	packetBytes   = 1400
	minWindow     = 6 * packetBytes
	initialWindow = 48 * packetBytes
	maxWindow     = 1024 * packetBytes
	windowGain    = 3 * packetBytes
	lossPenalty   = 2
)

// minTimeout stays clear of ackDelay and of a timer's own lateness.
const minTimeout = 4 * time.Millisecond

// Stats counts the segments of a path or hop that needed repair.
type Stats struct {
	Resent   uint64 // So many segments were sent again.
	Timeouts uint64 // So often no receipt came.
	Gaps     uint64 // So often the peer's serials skipped some.
	Repeated uint64 // So many segments were received again.
	Refused  uint64 // So many segments arrived and found no room.
}

// Add adds other to s.
func (s *Stats) Add(other Stats) {
	s.Resent += other.Resent
	s.Timeouts += other.Timeouts
	s.Gaps += other.Gaps
	s.Repeated += other.Repeated
	s.Refused += other.Refused
}

// A Path is the way to one peer. Its links share a congestion window and take
// turns, so a thousand streams burst no harder than one.
//
// Always:
//   - inFlight is the sum of the bytes in its links' flights.
//   - minWindow <= window <= maxWindow.
//   - active says whether the path is in hop.active, and it is there if it can send.
type Path struct {
	Stats Stats

	hop      *Hop
	to       wire.Address
	window   int
	inFlight int
	lossSeen bool
	// A poll is answered at once. Other data waits for its receipt until there is
	// an answer to carry it, which under load takes much longer.
	roundTrip, answerTime estimate

	ready    container.FIFO[*Link] // These links have data to send.
	receipts container.FIFO[*Link] // These must send a segment, with data or without.
	active   bool                  // The path is in hop.active.
}

// Idle reports whether nothing is on its way to the peer or waiting to go.
func (p *Path) Idle() bool { return p.inFlight == 0 && p.ready.Len() == 0 }

// RoundTrip returns the smoothed round-trip time, or zero if none was measured.
func (p *Path) RoundTrip() time.Duration { return p.roundTrip.mean }

func (p *Path) canSend() bool {
	return p.receipts.Len() > 0 || p.ready.Len() > 0 && p.inFlight < p.window
}

func (p *Path) activate() {
	if !p.active && p.canSend() {
		p.active = true
		p.hop.active.Push(p)
	}
}

// settle accounts for bytes that a receipt showed to have arrived or been lost.
func (p *Path) settle(arrived, lost int) {
	switch {
	case p.inFlight < p.window/2: // The window was not the limit, so it does not grow.
	case p.lossSeen:
		p.window += (windowGain*arrived + p.window - 1) / p.window
	default:
		p.window += arrived
	}
	if lost > 0 {
		p.lossSeen = true
		p.window -= min(lossPenalty*lost, p.window/2)
	}
	p.window = min(max(p.window, minWindow), maxWindow)
	p.release(arrived + lost)
}

func (p *Path) release(bytes int) {
	p.inFlight -= bytes
	p.activate()
}

// An estimate of a delay follows RFC 6298.
type estimate struct{ mean, jitter time.Duration }

func (e *estimate) measure(sample time.Duration) {
	if e.mean == 0 {
		e.mean, e.jitter = sample, sample/2
		return
	}
	e.jitter += ((e.mean - sample).Abs() - e.jitter) / 4
	e.mean += (sample - e.mean) / 8
}

// timeout allows twice the mean however steady it has been, since one stall of a
// process would otherwise make every stream poll at once.
func (e *estimate) timeout() time.Duration {
	return min(max(e.mean+max(4*e.jitter, e.mean), minTimeout), slowRetry)
}

// Redirect addresses the path to another peer, and reports whether that is a change.
func (p *Path) Redirect(to wire.Address) (changed bool) {
	changed, p.to = to != p.to, to
	return changed
}
