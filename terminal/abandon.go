package terminal

import (
	"context"
	"slices"
)

// maxAbandoned bounds the calls that a client sees through after their callers have given up.
const maxAbandoned = 1024

// abandon sees a call through, and then frees its stream. Each such call holds a stream, so
// beyond the bound the oldest is closed, which withdraws its request if that has not started.
// It runs with the lock.
func (c *Client) abandon(ctx context.Context, k *caller) {
	c.abandoned = append(c.abandoned, k)
	if len(c.abandoned) > min(maxAbandoned, max(c.loop.Env.Config.Limits.Streams/4, 1)) {
		c.abandoned[0].close()
		c.abandoned = slices.Delete(c.abandoned, 0, 1)
	}
	go func() {
		c.loop.Lock()
		defer c.loop.Unlock()
		_, _ = k.nextOutcome(context.WithoutCancel(ctx), k.result[:])
		c.abandoned = slices.DeleteFunc(c.abandoned, func(other *caller) bool { return other == k })
		c.putCaller(k)
	}()
}
