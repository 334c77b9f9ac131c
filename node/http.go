package node

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/workers"
	httpconnector "github.com/understudy-ha/understudy/internal/httpgw/connector"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

// maxIdleCallers bounds the goroutines that wait for another call.
const maxIdleCallers = 256

// httpHandler gives each call a goroutine, so calls that hang hold up no other stream.
// Goroutines are used again, since a new one must grow its stack several times.
func (c *connector) httpHandler() workers.Handler {
	type call struct {
		ctx      context.Context
		delivery receiver.Delivery
	}
	calls := make(chan call)
	var idle atomic.Int32
	caller := func(next call) {
		for open := true; open; idle.Add(-1) {
			c.callHTTP(next.ctx, &next.delivery)
			next, open = call{}, false
			if idle.Add(1) > maxIdleCallers {
				continue
			}
			select {
			case next, open = <-calls:
			case <-c.life.Done():
			}
		}
	}
	return workers.NewHandler(1, true, func(*workers.Server) workers.Handle {
		return func(ctx context.Context, d *receiver.Delivery) {
			select {
			case calls <- call{ctx, *d}:
			default:
				go caller(call{ctx, *d})
			}
		}
	})
}

func (c *connector) callHTTP(ctx context.Context, d *receiver.Delivery) {
	key, scope := string(d.Key), d.Scope
	if key == "" {
		key, scope = d.Stream.ID().String()+"-"+strconv.FormatUint(uint64(d.Seq), 10), "" // No other terminal has the stream's id.
	}
	call := httpconnector.Call{Key: key, Scope: scope, Request: d.Request,
		BeforeRetry: func(ctx context.Context, pause time.Duration) error { return c.beforeRetry(ctx, d, pause) },
		Held: func() bool {
			_, stopped := c.obstacles(d)
			return stopped
		}}
	result := c.http.Run(ctx, call)
	// Nobody waits for a hand-over, so it outlasts a server that cannot be reached.
	for d.Use == wire.HandedOver && result.Unreached && d.Deadline == 0 {
		if err := c.beforeRetry(ctx, d, time.Second); err != nil {
			result.Yielded = errors.Is(err, httpconnector.ErrYield)
			break
		}
		neverLeft := result.NeverLeft
		result = c.http.Run(ctx, call)
		result.NeverLeft = result.NeverLeft && neverLeft
	}

	c.loop.Lock()
	switch m := c.calls; {
	case result.Yielded:
		m.GiveBack(d.Stream, d.Seq, result.NeverLeft)
	case result.KeyFree || result.NeverLeft:
		m.AnswerRepeatable(d.Stream, d.Seq, result.Kind, result.Body)
	default:
		m.Answer(d.Stream, d.Seq, result.Kind, result.Body)
	}
	c.loop.Unlock()
	c.loop.Kick()
}

// obstacles reports whether a call should give its request back, and whether a halt or a block applies to it.
func (c *connector) obstacles(d *receiver.Delivery) (yielding, stopped bool) {
	c.loop.Lock()
	defer c.loop.Unlock()
	return c.calls.Yielding(d.Stream), c.stops(d.Stream.Terminal(), d.Stream.ID(), d.Seq)
}

// beforeRetry waits out the pause, and then any halt or block. A node that has lost
// the role yields instead, and leaves the next attempt to its successor.
func (c *connector) beforeRetry(ctx context.Context, d *receiver.Delivery, pause time.Duration) error {
	for {
		select {
		case <-time.After(pause):
		case <-c.tenure.Load().over:
		case <-ctx.Done():
			return ctx.Err()
		}
		yielding, stopped := c.obstacles(d)
		switch {
		case yielding:
			return httpconnector.ErrYield
		case !stopped:
			return nil
		}
		pause = receiver.HaltPoll
	}
}
