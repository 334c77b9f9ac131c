package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// heavyFor is how long a heavy stream counts as busy after it has sent.
	heavyFor = 20 * time.Millisecond
	// bulkFor is how long a stream that was heavy is not taken for a light one. Between its
	// turns it may hold little here, while its requests wait at another hop.
	bulkFor = time.Second
	// contendedFor is how long a light stream is expected to send again.
	contendedFor = 3 * time.Second
)

// contention notices light streams that send beside a heavy one. Only then do windows follow
// delay: short queues cost some rate, and a stream that is alone would gain nothing by them.
type contention struct {
	heavy             *wire.StreamHeader // A node has two links for this stream, and one may look light.
	heavyUntil, until mono.Time
}

func (c *contention) onData(now mono.Time, l *Link) {
	switch {
	case l.isHeavy() || l.in.bytes > lightBytes:
		c.heavy, c.heavyUntil = l.header, now.Add(heavyFor)
		l.lightFrom = now.Add(bulkFor)
	case l.lightFrom == 0: // The first of a heavy stream's data looks light too.
		l.lightFrom = now.Add(heavyFor)
	case now < c.heavyUntil && now >= l.lightFrom && l.header != c.heavy:
		c.until = now.Add(contendedFor)
	}
}

func (c *contention) lasts(now mono.Time) bool { return now < c.until }

// Join tells h that its streams also cross other, so that contention on either counts for both.
func (h *Hop) Join(other *Hop) { h.contention = other.contention }
