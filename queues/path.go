package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// The congestion window, in bytes. It loses twice what the network loses and
// gains a little each round trip. So it settles just above a full socket
// buffer, yet stray loss, which sending less would not cure, hardly dents it.
const (
	packetBytes   = 1400
	minWindow     = 6 * packetBytes
	initialWindow = 48 * packetBytes
	maxWindow     = 384 * packetBytes
	windowGain    = 3 * packetBytes
	lossPenalty   = 2
)

// minTimeout stays clear of ackDelay and of a timer's own lateness.
const minTimeout = 2 * time.Millisecond

// Stats counts the segments of a path or hop that needed repair.
type Stats struct {
	Resent   uint64 // Sent again.
	Timeouts uint64 // Times that no receipt came.
	Gaps     uint64 // Times that the peer's segments skipped some.
	Repeated uint64 // Received again.
	Refused  uint64 // Received, but found no room.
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
type Path struct {
	Stats Stats

	hop      *Hop
	to       wire.Address
	window   int
	inFlight int
	lossSeen bool
	rtt      time.Duration // Smoothed; zero until measured.
	jitter   time.Duration

	ready  FIFO[*Link] // With data to send.
	owing  FIFO[*Link] // That must send a segment, with data or without.
	active bool        // In hop.active.
}

// Idle reports whether nothing is on its way to the peer or waiting to go.
func (p *Path) Idle() bool { return p.inFlight == 0 && p.ready.Len() == 0 }

// RoundTrip returns the smoothed round-trip time, or zero if none was measured.
func (p *Path) RoundTrip() time.Duration { return p.rtt }

func (p *Path) activate() {
	if !p.active && (p.owing.Len() > 0 || p.ready.Len() > 0 && p.inFlight < p.window) {
		p.active = true
		p.hop.active.Push(p)
	}
}

// settle accounts for bytes that a receipt showed to have arrived or been lost.
func (p *Path) settle(arrived, lost int) {
	switch {
	case p.inFlight < p.window/2: // The window was not what held us back.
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

// measure follows RFC 6298.
func (p *Path) measure(sample time.Duration) {
	if p.rtt == 0 {
		p.rtt, p.jitter = sample, sample/2
		return
	}
	p.jitter += ((p.rtt - sample).Abs() - p.jitter) / 4
	p.rtt += (sample - p.rtt) / 8
}

func (p *Path) timeout() time.Duration { return min(max(p.rtt+4*p.jitter, minTimeout), slowRetry) }
