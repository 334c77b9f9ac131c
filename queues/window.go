package queues

import "time"

// The congestion window is counted in bytes. It loses twice what the network loses and
// gains a little each round trip, so stray loss, which sending less would not cure,
// hardly dents it.
const (
	packetBytes   = 1400
	minWindow     = 6 * packetBytes
	initialWindow = 48 * packetBytes
	maxWindow     = 1016 * packetBytes
	windowGain    = 3 * packetBytes
	lossPenalty   = 2
)

// Under contention the window also shrinks while frames wait in a queue, since light
// streams' frames wait behind them.
const (
	// queueTarget is how much longer than on an empty path a round trip may take.
	queueTarget = 50 * time.Microsecond
	// delayFloor is as far as delay alone takes the window. A busy host delays frames
	// however few they are, and smaller batches would only make it busier.
	delayFloor = 16 * packetBytes
)

// minTimeout stays clear of headerDelay and of a timer's own lateness.
const minTimeout = 4 * time.Millisecond

// A window paces one path.
//
// Always: minWindow <= size <= maxWindow.
type window struct {
	size      int
	inFlight  int
	lossSeen  bool          // Then the window no longer doubles.
	contended bool          // Nor does it while this is set.
	queuing   bool          // The last round trip was over the target.
	baseTrip  time.Duration // A round trip takes this long when nothing queues, or is zero if unknown.
}

func (w *window) hasRoom() bool { return w.inFlight < w.size }

// settle accounts for bytes that an ack showed to have arrived or been lost.
func (w *window) settle(arrived, lost int) {
	switch {
	case w.inFlight < w.size/2: // The window was not the limit, so it does not grow.
	case w.queuing && w.size >= delayFloor:
	case w.lossSeen || w.size >= delayFloor && w.contended:
		w.size += (windowGain*arrived + w.size - 1) / w.size
	default:
		w.size += arrived
	}
	if lost > 0 {
		w.lossSeen = true
		w.size -= min(lossPenalty*lost, w.size/2)
	}
	w.size = min(max(w.size, minWindow), maxWindow)
	w.inFlight -= arrived + lost
}

// followDelay takes the round trip of a poll that went behind so many bytes.
func (w *window) followDelay(trip time.Duration, behind int, contended bool) {
	switch {
	case w.baseTrip == 0 || trip < w.baseTrip:
		w.baseTrip = trip
	case behind < minWindow: // Our own frames did not cause this, so the path may have become longer.
		w.baseTrip += min(trip-w.baseTrip, w.baseTrip) / 8
	}
	allowed := w.baseTrip + max(queueTarget, w.baseTrip/8)
	w.contended = contended
	w.queuing = contended && trip > allowed
	if w.queuing && w.size > delayFloor {
		w.size = max(int(int64(w.size)*int64(allowed)/int64(trip)), w.size/2, delayFloor)
	}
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

// timeout allows twice the mean however steady it has been, since processes stall.
func (e *estimate) timeout() time.Duration {
	return min(max(e.mean+max(4*e.jitter, e.mean), minTimeout), slowRetry)
}
