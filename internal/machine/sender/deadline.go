package sender

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// clocks are the one in which deadlines are given now, and those before it. The
// connector of each of a pair's processes has its own.
type clocks struct {
	current clock.Estimate
	earlier []clock.Estimate // The latest is first. With current, they fit a roll call's answer.
}

func (c *clocks) observe(now mono.Time, r wire.Reading) {
	if r != (wire.Reading{}) && !c.current.Is(r.Clock) {
		c.switchTo(r.Clock)
	}
	c.current.Observe(now, now, r)
}

// switchTo makes a clock the current one, with whatever is already known of it.
func (c *clocks) switchTo(id wire.ClockID) {
	var next clock.Estimate
	if i := c.find(id); i >= 0 {
		next = c.earlier[i]
		c.earlier = slices.Delete(c.earlier, i, i+1)
	}
	c.earlier = slices.Insert(c.earlier[:min(len(c.earlier), wire.MaxClocks-2)], 0, c.current)
	c.current = next
}

func (c *clocks) find(id wire.ClockID) int {
	return slices.IndexFunc(c.earlier, func(e clock.Estimate) bool { return e.Is(id) })
}

// SetDeadline gives q a deadline that passes no later than left after now, whatever the
// hosts' clocks show. It reports false if the upstream's clock is not known yet, as in
// a quorum whose upstream is away.
func (m *Machine) SetDeadline(now mono.Time, q *wire.Request, left time.Duration) bool {
	deadline, ok := m.clocks.current.After(now, left)
	if ok {
		q.Clock, q.Deadline = deadline.Clock, deadline.Time
	}
	return ok
}

// SetDefaultDeadline gives q the deadline that the file has for its kind, unless it has one of its own.
func (m *Machine) SetDefaultDeadline(now mono.Time, q *wire.Request) {
	if left := m.env.Config.DefaultDeadline(q.Body); left > 0 && q.Deadline == 0 {
		m.SetDeadline(now, q, left)
	}
}

// readFor reads the current clock, and the others in which a stream's waiting requests
// have their deadlines, for a connector that may never have heard of them.
func (c *clocks) readFor(now mono.Time, e *End) []wire.Reading {
	readings := []wire.Reading{c.current.Read(now)}
	var q wire.Request
	for seq := e.Requests.Base() + 1; seq <= e.Requests.Have(); seq++ {
		if !q.Decode(e.Requests.Item(seq)) || q.Deadline == 0 {
			continue
		}
		if i := c.find(q.Clock); i >= 0 && !slices.Contains(readings, c.earlier[i].Read(now)) {
			readings = append(readings, c.earlier[i].Read(now))
		}
	}
	return readings
}
