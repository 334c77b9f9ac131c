package terminal

import (
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// MaxHead is the most bytes that a request's Head may hold.
const MaxHead = 64 << 10

// A Request is a body with the options that it may carry.
type Request struct {
	Body []byte
	// Key is the caller's own name for the request, which the handler sees.
	Key string
	// Once makes Key an idempotency key. A repeat of the request gets the first one's
	// outcome and does not run, and another request with the same key is rejected.
	Once bool
	// Fingerprint tells a repeat from another request, with Once. If it is zero, it is
	// a hash of Head and Body. Set it if those hold something, such as the time of
	// sending, that differs between repeats.
	Fingerprint uint64
	// Head is the HTTP method, target and headers that go with Body, as an envelope
	// with no content. The proxy sets it for a handler to see.
	Head []byte
	// Deadline, if set, makes the upstream reject the request rather than start it
	// late. The hosts' clocks need not agree.
	Deadline time.Time
}

// check says what is wrong with the request's options.
func (r *Request) check() error {
	switch {
	case r.Once && r.Key == "":
		return errors.New("a request with Once needs a Key, by which its repeats are known")
	case len(r.Head) > MaxHead:
		return fmt.Errorf("%w: a head of %d bytes; the limit is %d", ErrTooLarge, len(r.Head), MaxHead)
	case len(envelope.HeadOf(r.Head)) != len(r.Head):
		return errors.New("a request's Head must be an envelope that ends at its empty line")
	}
	return nil
}

func (r *Request) fingerprint() wire.Fingerprint {
	if r.Fingerprint != 0 {
		return wire.Fingerprint(r.Fingerprint)
	}
	var digest xxhash.Digest
	digest.ResetWithSeed(uint64(len(r.Head))) // The seed marks where the head ends.
	_, _ = digest.Write(r.Head)
	_, _ = digest.Write(r.Body)
	return wire.Fingerprint(digest.Sum64())
}

// A batch is what one Send takes: bodies, or else requests.
type batch struct {
	bodies   [][]byte
	requests []Request
	call     bool // It is a call, and makes its stream one that carries calls.
	hurried  bool // It does not wait for room.
}

func (b *batch) count() int { return len(b.bodies) + len(b.requests) }

// measure returns the batch's size, if it is within the limits.
func (b *batch) measure(window int) (bytes int, err error) {
	var body, key int // These are the sizes of the longest.
	for _, x := range b.bodies {
		bytes, body = bytes+len(x), max(body, len(x))
	}
	for i := range b.requests {
		r := &b.requests[i]
		if err := r.check(); err != nil {
			return 0, err
		}
		bytes, body, key = bytes+len(r.Head)+len(r.Body)+len(r.Key), max(body, len(r.Body)), max(key, len(r.Key))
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

func (b *batch) sendOn(m *sender.Machine, s *sender.Stream) {
	now := mono.Now()
	if b.call {
		s.UseForCalls()
	}
	for _, body := range b.bodies {
		q := wire.Request{Body: body}
		m.SetDefaultDeadline(now, &q)
		s.Send(&q)
	}
	for i := range b.requests {
		r := &b.requests[i]
		var key [MaxKey]byte
		q := wire.Request{Body: r.Body, Key: append(key[:0], r.Key...), Head: r.Head, Once: r.Once}
		if r.Once {
			q.Fingerprint = r.fingerprint()
		}
		if !r.Deadline.IsZero() && !m.SetDeadline(now, &q, time.Until(r.Deadline)) {
			// Our own clock must stand in for the upstream's. Sub saturates where UnixNano
			// would wrap, and zero means none.
			q.Deadline = max(int64(r.Deadline.Sub(time.Unix(0, 0))), 1)
		}
		m.SetDefaultDeadline(now, &q)
		s.Send(&q)
	}
}
