// Package mono is the time that state machines are told. It only moves
// forward, and means nothing outside one process.
package mono

import (
	"math"
	"time"
)

// Time counts nanoseconds from an arbitrary origin.
type Time int64

// Never is the deadline of a machine that has nothing to wait for.
const Never Time = math.MaxInt64

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

var origin = time.Now()

// Now reads the clock. Shells call it; machines never do.
func Now() Time { return Time(time.Since(origin)) }

// Clock converts t, as returned by Now, to a deadline for the standard library.
func (t Time) Clock() time.Time { return origin.Add(time.Duration(t)) }
