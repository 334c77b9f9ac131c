// Package queues moves one stream's items across one hop, whole and in order.
// Terminals, nodes and the upstream all use it, for both directions. It serves
// those packages; its API is not promised to other programs.
//
// A [Ring] holds one direction's items. A [Link] fills one ring from its peer
// and sends another ring to it, in segments. Links to the same peer share a [Path],
// which packs their segments into frames, and a [Hop] drives all its paths. A node's
// pending, sent and confirmed queues are [Cursors] on the ring between its two links.
//
// Items are numbered by their stream, and frames by their path. Each frame acks the
// frames that have come the other way, and the sender queues again what was in those
// that have not. Windows, timers and polls belong to the path, too.
//
// An ack is no promise. A receiver that turns an item away or drops it sends that
// stream's receipt, which says what it really holds. One that has been replaced, or has
// forgotten a stream, shows another path id, and is asked for the receipt of every stream
// that has items outstanding.
//
// A timeout, taken from the measured round trip, sends only a poll, so a slow handler or an
// absent peer causes no resends. A path's window shrinks on loss. Streams take turns, and light
// ones, which hold about 4 KB at most, go first (schedule.go). While a light stream sends
// beside a heavy one, the window also follows delay (contention.go, window.go).
//
// Two more parts keep streams from costing traffic each. A [Register] lets one census
// keep all of a terminal's streams alive, and a [Repeater] paces the records that travel
// outside links.
//
// Nothing here does I/O or locks. The caller, on one goroutine at a time:
//
//  1. passes each frame to [Path.Receive], and then each of its segments to [Link.Receive];
//  2. reads new items from the ring, and frees them when it may;
//  3. calls [Link.Offer] for items that may be sent;
//  4. calls [Hop.Flush], and again no later than the time it returns.
//
// A comment that starts with "Always" states an invariant, which an [Audit] checks.
// The stories in testdata show each kind of repair, segment by segment.
package queues

import "github.com/understudy-ha/understudy/internal/wire"

// These limits apply to one direction of one stream.
const (
	// MaxWindow bounds the requests in flight, and the unacknowledged events.
	MaxWindow = 16384
	// WindowBytes is where a producer stops. Its last item may run over.
	WindowBytes = 2 << 20

	// A receiver has room to spare, so that it refuses only a producer that
	// cannot stop in time, such as a handler with many replies under way.
	ringItems = 2 * MaxWindow
	ringBytes = 2 * WindowBytes
)

// Cursors divide a stream's requests into a node's three queues.
// Always: Acked <= Confirmed <= Received.
type Cursors struct {
	Acked     wire.Seq // The terminal holds the outcomes up to here.
	Confirmed wire.Seq // (Acked, Confirmed] is confirmed: we hold the outcomes.
	Sent      wire.Seq // (Confirmed, Sent] is sent.
	Received  wire.Seq // The rest is pending.
}

// AddTo adds the three queues' lengths to d.
func (c Cursors) AddTo(d *wire.Depths) {
	sent := max(c.Sent, c.Confirmed)
	d.Confirmed += int(c.Confirmed - c.Acked)
	d.Sent += int(sent - c.Confirmed)
	d.Pending += int(c.Received - sent)
}
