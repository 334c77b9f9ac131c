package terminal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	// idleLife is how long a stream that no call needs is kept.
	idleLife = 30 * time.Second
	// smallReply is the most that is quicker to copy than to let the lock go for.
	smallReply = 4 << 10
)

// A caller is a stream that carries one call at a time, so that a slow call
// holds up no other.
type caller struct {
	*Stream
	used   bool      // It has sent a request.
	since  mono.Time // It fell idle then.
	result [1]Result
}

// Call sends body and waits for the reply, which it appends to buf[:0]. Calls are
// independent: they may run in any order. An error matches [ErrNotSent],
// [ErrRejected] or [ErrUnknown], and a rejection is a [*RejectedError].
//
// If ctx ends after the request was sent, the outcome is unknown: the request is
// not withdrawn, unless 1,024 later calls are given up while it waits. Use
// [Request.Deadline] to keep it from running late.
func (c *Client) Call(ctx context.Context, body, buf []byte) ([]byte, error) {
	return c.Do(ctx, Request{Body: body}, buf)
}

// Do is [Client.Call] for a request with options.
func (c *Client) Do(ctx context.Context, request Request, buf []byte) ([]byte, error) {
	b := batch{requests: []Request{request}, call: true}
	bytes, err := b.measure(c.window)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	// Many callers contend for the lock, so each keeps it from one step to the next.
	c.loop.Lock()
	defer c.loop.Unlock()
	k, err := c.takeCaller(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	if err := c.sendCall(ctx, k, &b, bytes); err != nil {
		return nil, err
	}
	outcome, err := k.nextOutcome(ctx, k.result[:])
	if err != nil {
		c.abandon(ctx, k)
		return nil, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return c.endCall(k, outcome, buf)
}

// sendCall runs with the lock. If it fails, it has put the caller back.
func (c *Client) sendCall(ctx context.Context, k *caller, b *batch, bytes int) error {
	_, alone, err := k.enqueue(ctx, b, bytes)
	if err != nil {
		c.putCaller(k)
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	k.used = true
	if alone {
		c.unlocked(c.loop.Flush)
	} else {
		c.loop.Kick()
	}
	return nil
}

// endCall runs with the lock. It returns what Call does, and puts the caller back.
func (c *Client) endCall(k *caller, outcome Result, buf []byte) ([]byte, error) {
	defer c.putCaller(k)
	switch {
	case outcome.Kind != Replied:
		return nil, outcome.Err()
	case len(outcome.Body) <= smallReply:
		return append(buf[:0], outcome.Body...), nil
	}
	c.unlocked(func() { buf = append(buf[:0], outcome.Body...) })
	return buf, nil
}

// unlocked lets go of the lock while do runs.
func (c *Client) unlocked(do func()) {
	c.loop.Unlock()
	defer c.loop.Lock()
	do()
}

// outcome receives the next outcome into a space of one. It skips events.
func (s *Stream) outcome(ctx context.Context, space []Result) (Result, error) {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	return s.nextOutcome(ctx, space)
}

// nextOutcome is outcome for a caller that holds the lock.
func (s *Stream) nextOutcome(ctx context.Context, space []Result) (Result, error) {
	for {
		_, err := s.receive(ctx, space)
		if err != nil || space[0].Kind != Event {
			return space[0], err
		}
	}
}

// takeCaller returns an idle caller, or else a new one. Like idleCaller and putCaller, it
// runs with the lock.
func (c *Client) takeCaller(ctx context.Context) (*caller, error) {
	if k := c.idleCaller(anyCaller); k != nil {
		return k, nil
	}
	c.loop.Unlock()
	defer c.loop.Lock()
	s, err := c.open(ctx, "", false)
	if err != nil {
		return nil, err
	}
	return &caller{Stream: s}, nil
}

func anyCaller(*caller) bool { return true }

// idleCaller takes the caller that was used last, if it is still open and suits.
func (c *Client) idleCaller(suits func(*caller) bool) *caller {
	for n := len(c.idle) - 1; n >= 0 && suits(c.idle[n]); n-- {
		k := c.idle[n]
		c.idle = slices.Delete(c.idle, n, n+1)
		if k.state.State() == sender.Open {
			return k
		}
		k.close()
	}
	return nil
}

// putCaller keeps the last of the idle callers one that the upstream knows to carry
// calls, if there is any. While that one lives, the upstream does not take the end of
// the others for the terminal's.
func (c *Client) putCaller(k *caller) {
	k.since = mono.Now()
	k.acknowledge(k.since)
	switch {
	case k.state.State() != sender.Open:
		k.close()
	case k.used:
		c.idle = append(c.idle, k)
	default:
		c.idle = slices.Insert(c.idle, 0, k)
	}
}

// closeIdle gives back the streams that a burst of calls has left, all but the last.
func (c *Client) closeIdle(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(idleLife / 4):
		}
		c.closeIdleSince(mono.Now().Add(-idleLife))
	}
}

func (c *Client) closeIdleSince(t mono.Time) {
	c.loop.Lock()
	defer c.loop.Unlock()
	for len(c.idle) > 1 && c.idle[0].since < t {
		c.idle[0].close()
		c.idle[0], c.idle = nil, c.idle[1:]
	}
}
