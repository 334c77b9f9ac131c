package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Stats counts what needed repair on a path or a hop.
type Stats struct {
	Resent   uint64 // So many segments were sent again.
	Timeouts uint64 // So often no ack came.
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

// A flight is a segment that no ack has accounted for.
type flight struct {
	wire.Span // It is empty if the segment had no data.
	link      *Link
	previous  flightNumber // The link sent this one before.
	sent      mono.Time
	serial    wire.Serial
	bytes     int32
	control   control // It is what a segment with no data was sent for.
}

// A flightNumber counts a path's flights from 1.
type flightNumber uint64

// A Path is the way to one peer and back. It numbers, paces and times the frames that
// its links share, so a thousand streams cost little more than one, and nothing while
// they wait.
//
// Always:
//   - window.inFlight is the sum of the flights' bytes.
//   - The serials of flights do not fall, and are within (settled, serial].
//   - active says whether the path is in hop.active, and it is there if it can send.
//   - A path that waits for an ack will poll for it.
type Path struct {
	Stats Stats

	hop    *Hop
	to     wire.Address
	id     wire.PathID
	links  int // So many are open.
	closed bool
	active bool

	arrivals
	ackDue bool // A frame must go in the next flush.

	serial  wire.Serial // Our last frame had this serial.
	settled wire.Serial // No ack has named a newer one.
	flights container.FIFO[flight]
	landed  flightNumber // So many flights have left that queue.
	window  window

	unpolled   int  // So many bytes have gone since the last poll.
	mustPoll   bool // The next flush must end with a poll.
	polled     bool // The poll that the next three describe awaits its ack.
	pollSerial wire.Serial
	pollTime   mono.Time
	pollBehind int
	// A poll is answered at once. Other frames wait for their ack until there is
	// an answer to carry it, which under load takes much longer.
	roundTrip, answerTime estimate

	recheckDue bool // The peer may lack what it has acked, so each holder must ask.
	rechecked  bool // They have been told to, and nothing has come since.

	schedule
	timer
}

// NewPath returns a path to the peer at the given address.
func (h *Hop) NewPath(to wire.Address) *Path {
	p := &Path{hop: h, to: to}
	p.wakeAt = mono.Never
	p.Restart()
	return p
}

// Restart forgets what was sent and what was due. The peer will take us for a new sender.
func (p *Path) Restart() {
	p.hop.timers.cancel(p)
	p.timer = timer{wakeAt: mono.Never, retryAt: mono.Never, checkAt: mono.Never, trialAt: mono.Never}
	p.clearQueues()
	p.dropFlights()
	p.window = window{size: initialWindow}
	p.id, p.serial = p.newID(), wire.Serial(p.hop.rand.Uint32())
	p.settled = p.serial
	p.ackDue, p.mustPoll, p.recheckDue = false, false, false
}

func (p *Path) dropFlights() {
	p.landed += flightNumber(p.flights.Len())
	p.flights, p.window.inFlight = container.FIFO[flight]{}, 0
	p.polled, p.tries, p.stalled = false, 0, false
}

func (p *Path) newID() wire.PathID { return wire.PathID(p.hop.rand.Uint32() | 1) }

// Close ends a path whose links are closed.
func (p *Path) Close() {
	p.closed = true
	p.hop.timers.cancel(p)
}

// Redirect addresses the path to another peer, and reports whether that is a change.
func (p *Path) Redirect(to wire.Address) (changed bool) {
	changed, p.to = to != p.to, to
	return changed
}

// Idle reports whether nothing is on its way to the peer or waiting to go.
func (p *Path) Idle() bool { return p.flights.Len() == 0 && p.light.Len() == 0 && p.heavy.Len() == 0 }

// RoundTrip returns the smoothed round-trip time, or zero if none was measured.
func (p *Path) RoundTrip() time.Duration { return p.roundTrip.mean }

// SendAck sends a frame in the next flush, even if it has no segments.
func (p *Path) SendAck() {
	p.ackDue = true
	p.activate()
}

// Poll is like SendAck, but is repeated until the peer answers. A path with no links
// has nothing to ask.
func (p *Path) Poll() {
	if p.links > 0 {
		p.mustPoll = true
		p.SendAck()
	}
}

// Repoll asks a peer that may be new what it holds, without the backoff that the old one earned.
func (p *Path) Repoll() {
	p.recheck()
	p.rechecked = true
}

func (p *Path) recheck() {
	p.recheckDue = p.recheckDue || !p.rechecked
	p.tries, p.polled, p.stalled = 0, false, false
	p.Poll()
	p.activate() // With no link open there is no poll, yet closed ones may still be queued.
}

// Forgot tells the peer that we no longer hold all that we have acked.
func (p *Path) Forgot() {
	p.id = p.newID()
	p.Poll()
}

// Receive takes the head of a frame, whose segments then go to their links. It reports
// whether the frame shows that the peer has been replaced, or has forgotten something.
func (p *Path) Receive(now mono.Time, f *wire.Frame) (peerIsNew bool) {
	peerIsNew = f.Path != p.peer && p.peer != 0
	if p.noteArrival(f) {
		p.Stats.Gaps++
		p.hop.out.NoteLoss(p.route())
		p.SendAck()
	}
	if p.silent() {
		return peerIsNew
	}
	if peerIsNew {
		p.window.baseTrip = 0
		p.recheck()
	}
	p.rechecked = false
	if f.Poll {
		p.SendAck()
	}
	if f.HasAck && f.Ack.Seen.After(p.settled) && !f.Ack.Seen.After(p.serial) {
		p.onAck(now, &f.Ack, f.Contended || p.hop.contention.lasts(now))
	}
	return peerIsNew
}

func (p *Path) onAck(now mono.Time, ack *wire.Ack, contended bool) {
	p.settled = ack.Seen
	if p.polled && !p.pollSerial.After(ack.Seen) {
		p.polled = false
		p.roundTrip.measure(now.Sub(p.pollTime))
		p.window.followDelay(now.Sub(p.pollTime), p.pollBehind, contended)
	}
	if p.isSettled() {
		p.answerTime.measure(min(now.Sub(p.flights.At(0).sent), quickRetry))
	}
	arrived, lost, gaps := 0, 0, ack.Gaps
	for p.isSettled() {
		f := p.flights.Pop()
		p.landed++
		for len(gaps) > 0 && f.serial.After(gaps[0].Last) {
			gaps = gaps[1:]
		}
		if len(gaps) == 0 || gaps[0].First.After(f.serial) {
			arrived += int(f.bytes)
			continue
		}
		lost += int(f.bytes)
		f.link.onLoss(&f)
	}
	if lost > 0 {
		p.hop.out.NoteLoss(p.route())
	}
	p.window.settle(arrived, lost)
	p.tries, p.stalled = 0, false
	p.rearm(now)
	p.activate()
}

// isSettled reports whether there is a flight that the last ack accounts for.
func (p *Path) isSettled() bool {
	return p.flights.Len() > 0 && !p.flights.At(0).serial.After(p.settled)
}

// flight returns the flight with the given number, or nil if it has been accounted for.
func (p *Path) flight(n flightNumber) *flight {
	if n <= p.landed {
		return nil
	}
	return p.flights.At(int(n - p.landed - 1))
}

func (p *Path) route() wire.Route { return wire.Route{Audience: p.hop.audience, To: p.to} }

func (p *Path) silent() bool { return p.closed || p.hop.Muted }

func (p *Path) canSend() bool { return !p.silent() && (p.ackDue || p.hasTurn()) }

func (p *Path) activate() {
	if !p.active && p.canSend() {
		p.active = true
		p.hop.active.Push(p)
	}
}
