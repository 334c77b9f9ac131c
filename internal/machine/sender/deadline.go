package sender

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// clocks are the one by which deadlines are judged now, and the one before it. A
// pair's connectors take a new clock when both have restarted.
type clocks struct{ current, last clock.Estimate }

func (c *clocks) observe(now mono.Time, r wire.Reading) {
	if r != (wire.Reading{}) && !c.current.Is(r.Clock) {
		c.last = c.current
	}
	c.current.Observe(now, now, r)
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

// readFor reads the clock in which a stream's waiting requests have their deadlines,
// for a connector that may never have heard of it.
func (c *clocks) readFor(now mono.Time, e *End) wire.Reading {
	var q wire.Request
	for seq := e.Requests.Base() + 1; seq <= e.Requests.Have(); seq++ {
		if q.Decode(e.Requests.Item(seq)) && q.Deadline != 0 && c.last.Is(q.Clock) {
			return c.last.Read(now)
		}
	}
	return c.current.Read(now)
}
