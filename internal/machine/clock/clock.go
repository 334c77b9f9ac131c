// Package clock lets hosts whose clocks disagree agree on a deadline.
//
// A deadline is given in the clock of whoever judges it, which terminals follow from
// the readings in beacons. A reading is always a little old when it arrives, so a
// deadline that is reckoned from it comes a little early, and never late.
package clock

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// keepBest is how long a bound stands against looser ones. After that the other
	// clock may have drifted, or its process restarted.
	keepBest = 2 * time.Second
	// farthest keeps the sums of times from wrapping.
	farthest = 50 * 365 * 24 * time.Hour
)

// An Estimate bounds how far another clock is ahead of this process's. The zero value knows nothing.
type Estimate struct {
	id          wire.ClockID
	known       bool
	least, most bound
}

type bound struct {
	ahead time.Duration
	at    mono.Time
}

// Own returns the exact estimate of this process's own clock, which showed origin
// when its time was zero.
func Own(id wire.ClockID, origin time.Time) Estimate {
	exact := bound{ahead: time.Duration(origin.UnixNano())}
	return Estimate{id: id, known: true, least: exact, most: exact}
}

// Is reports whether this is an estimate of the given clock.
func (e *Estimate) Is(id wire.ClockID) bool { return e.known && e.id == id }

// Observe takes a reading that was made between since and now.
func (e *Estimate) Observe(since, now mono.Time, r wire.Reading) {
	if r == (wire.Reading{}) {
		return
	}
	least, most := bound{time.Duration(r.Time - int64(now)), now}, bound{time.Duration(r.Time - int64(since)), now}
	other := !e.Is(r.Clock)
	if other || least.ahead >= e.least.ahead || now.Sub(e.least.at) > keepBest {
		e.least = least
	}
	if other || most.ahead <= e.most.ahead || now.Sub(e.most.at) > keepBest {
		e.most = most
	}
	e.id, e.known = r.Clock, true
}

// Read returns the least that the clock can show now.
func (e *Estimate) Read(now mono.Time) wire.Reading {
	if !e.known {
		return wire.Reading{}
	}
	return wire.Reading{Clock: e.id, Time: int64(now.Add(e.least.ahead))}
}

// After returns a deadline that passes no later than left after now. It reports
// false if the clock has never been read.
func (e *Estimate) After(now mono.Time, left time.Duration) (wire.Reading, bool) {
	r := e.Read(now.Add(min(max(left, -farthest), farthest)))
	r.Time = max(r.Time, 1) // Zero would mean that there is no deadline.
	return r, e.known
}

// Left returns the least time that can be left until a deadline. One that was given
// in another clock cannot be judged, and so counts as passed.
func (e *Estimate) Left(now mono.Time, deadline wire.Reading) time.Duration {
	if deadline.Clock != e.id {
		return -1
	}
	return min(time.Duration(deadline.Time-int64(now.Add(max(e.most.ahead, e.least.ahead)))), farthest)
}
