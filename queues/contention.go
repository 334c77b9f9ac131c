package queues

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// heavyFor is how long a heavy stream counts as busy after it has sent.
	heavyFor = 20 * time.Millisecond
	// contendedFor is how long a light stream is expected to send again.
	contendedFor = 3 * time.Second
)

// contention notices light streams that send beside a heavy one. Only then do windows follow
// delay: short queues cost some rate, and a stream that is alone would gain nothing by them.
type contention struct {
	heavy             *wire.StreamHeader
	heavyUntil, until mono.Time
}

func (c *contention) onData(now mono.Time, l *Link) {
	switch {
	case l.isHeavy():
		c.heavy, c.heavyUntil = l.header, now.Add(heavyFor)
	case now < c.heavyUntil && l.header != c.heavy:
		c.until = now.Add(contendedFor)
	}
}

func (c *contention) lasts(now mono.Time) bool { return now < c.until }

// Join tells h that its streams also cross other, so that contention on either counts for both.
func (h *Hop) Join(other *Hop) { h.contention = other.contention }
