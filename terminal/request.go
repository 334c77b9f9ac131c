package terminal

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A Request is a body with the options that it may carry.
type Request struct {
	Body []byte
	// Key is the caller's own name for the request, which the handler sees.
	Key string
	// Deadline, if set, makes the upstream reject the request rather than start it
	// late. It is judged by the upstream's clock.
	Deadline time.Time
}

// A batch is what one Send takes: bodies, or else requests.
type batch struct {
	bodies   [][]byte
	requests []Request
}

func (b *batch) count() int { return len(b.bodies) + len(b.requests) }

// measure returns the batch's size, if it is within the limits.
func (b *batch) measure(window int) (bytes int, err error) {
	var body, key int // The longest.
	for _, x := range b.bodies {
		bytes, body = bytes+len(x), max(body, len(x))
	}
	for i := range b.requests {
		r := &b.requests[i]
		bytes, body, key = bytes+len(r.Body)+len(r.Key), max(body, len(r.Body)), max(key, len(r.Key))
	}
	switch {
	case body > MaxBody:
		return 0, fmt.Errorf("%w: a body of %d bytes; the limit is %d", ErrTooLarge, body, MaxBody)
	case key > MaxKey:
		return 0, fmt.Errorf("%w: a key of %d bytes; the limit is %d", ErrTooLarge, key, MaxKey)
	case b.count() > window || bytes > queues.WindowBytes:
		return 0, fmt.Errorf("%w: %d requests of %d bytes at once; the window holds %d, of %d bytes", ErrTooLarge, b.count(), bytes, window, queues.WindowBytes)
	}
	return bytes, nil
}

func (b *batch) sendOn(s *sender.Stream) {
	var q wire.Request
	for _, q.Body = range b.bodies {
		s.Send(&q)
	}
	for i := range b.requests {
		r := &b.requests[i]
		var key [MaxKey]byte
		q := wire.Request{Body: r.Body, Key: append(key[:0], r.Key...)}
		if !r.Deadline.IsZero() {
			// Sub saturates where UnixNano would wrap, and zero means none.
			q.Deadline = max(int64(r.Deadline.Sub(time.Unix(0, 0))), 1)
		}
		s.Send(&q)
	}
}
