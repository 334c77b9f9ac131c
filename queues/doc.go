// Package queues moves one stream's items across one hop, whole and in order.
// Terminals, nodes and the upstream all use it, for both directions. It serves
// those packages; its API is not promised to other programs.
//
// A [Ring] holds one direction's items. A [Link] fills one ring from its peer
// and sends another ring to it. Links to the same peer share a [Path], which
// paces them and gives each a turn to send, and a [Hop] drives all its paths. A
// node's pending, sent and confirmed queues are [Cursors] on the ring between its
// two links.
//
// Items are numbered by their stream. Segments, which carry them, have a serial
// from their link, so an item that is sent again travels under a new serial.
//
// A receiver keeps no timers. Its receipt says what it holds and which segment
// it saw last, and from that alone the sender works out what is left to send.
// So a receiver may forget everything, or be replaced by another node, and the
// next receipt repairs it like any other loss.
//
// Nothing here does I/O or locks. The caller, on one goroutine at a time:
//
//  1. passes each segment to its [Link.Receive];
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
