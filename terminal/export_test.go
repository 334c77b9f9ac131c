package terminal

import "github.com/understudy-ha/understudy/internal/mono"

// AgeIdleStreams does what half a minute without calls would, and returns how many streams it closed.
func (c *Client) AgeIdleStreams() int {
	count := func() int {
		c.loop.Lock()
		defer c.loop.Unlock()
		return len(c.idle)
	}
	before := count()
	c.closeIdleSince(mono.Never)
	return before - count()
}
