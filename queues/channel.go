package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Channel carries items both ways between two nodes, in order. Unlike a
// stream's, its items are freed as soon as the peer has read them, and either end
// may drop what it has queued.
//
// In its header, Acked.Outcomes is the last item that we have read, and
// Acked.Events the last of ours that we no longer hold.
type Channel struct {
	hop     *Hop
	header  wire.StreamHeader
	in, out *Ring
	link    *Link // It is nil before the first Connect.
	frame   wire.Frame
	segment wire.Segment
}

// NewChannel returns a channel that has yet to be connected.
func (h *Hop) NewChannel(pool *Pool) *Channel {
	return &Channel{hop: h, in: NewRing(pool, 0), out: NewRing(pool, 0)}
}

// Connect drops what is queued, and turns to another process. Our items keep their
// count, in case that process has known us before.
func (c *Channel) Connect(to wire.Address) {
	if c.link != nil {
		c.Drop()
		c.link.Close()
		c.link.path.Close()
	}
	c.in.Release()
	c.in = NewRing(c.in.pool, 0)
	c.header.Acked.Outcomes = 0
	c.link = c.hop.NewPath(to).NewLink(&c.header, wire.Origin{}, c.in, c.out)
}

// Queue adds an item, and returns its number. It goes after the next Offer.
func (c *Channel) Queue(head, body []byte) wire.Seq {
	c.out.Append(head, body)
	return c.out.Have()
}

// Offer lets all that is queued go.
func (c *Channel) Offer() { c.link.Offer(c.out.Have()) }

// Queued returns the items and bytes that the peer has not read.
func (c *Channel) Queued() (items, bytes int) { return c.out.Len(), c.out.Bytes() }

// Done returns the last of our items that has been read or dropped.
func (c *Channel) Done() wire.Seq { return c.out.Base() }

// Drop gives up all that is queued.
func (c *Channel) Drop() { c.free(c.out.Have()) }

func (c *Channel) free(upTo wire.Seq) {
	c.out.Free(upTo)
	c.link.Freed()
	c.header.Acked.Events = c.out.Base()
}

// Receive takes the body of one of the peer's frames, and reports whether the peer has
// dropped items that we never read. Call Read afterwards.
func (c *Channel) Receive(now mono.Time, body []byte) (skipped bool) {
	if !c.frame.Decode(body) {
		return false
	}
	c.link.path.Receive(now, &c.frame)
	for seg := &c.segment; c.frame.Next(seg); {
		if read := seg.Acked.Outcomes; read > c.out.Base() && read <= c.out.Have() {
			c.free(read)
		}
		skipped = skipped || seg.Acked.Events > c.in.Base()
		c.in.Free(seg.Acked.Events)
		c.link.Receive(now, seg)
	}
	return skipped
}

// Read passes on each item that has become whole. An item is valid only during its call.
func (c *Channel) Read(now mono.Time, each func(item []byte)) {
	for c.in.Len() > 0 {
		next := c.in.Base() + 1
		each(c.in.Item(next))
		c.in.Free(next)
	}
	if c.header.Acked.Outcomes < c.in.Base() {
		c.header.Acked.Outcomes = c.in.Base()
		c.link.SendHeaderSoon(now)
	}
}

// Last returns the number of the last item that was queued.
func (c *Channel) Last() wire.Seq { return c.out.Have() }

// RoundTrip is [Path.RoundTrip] for a channel that is connected.
func (c *Channel) RoundTrip() time.Duration { return c.link.path.RoundTrip() }
