package settings

import (
	"cmp"
	"fmt"
	"time"
)

// A Stamp ranks the versions of a key. No two writes share one; zero is none.
type Stamp struct {
	// Clock is Unix time in nanoseconds, or just above the highest clock that
	// the member had heard of, if that is more.
	Clock int64
	Run   uint64 // This [Config.Run] made the stamp.
}

// After reports whether s outranks t.
func (s Stamp) After(t Stamp) bool { return s.compare(t) > 0 }

func (s Stamp) compare(t Stamp) int {
	return cmp.Or(cmp.Compare(s.Clock, t.Clock), cmp.Compare(s.Run, t.Run))
}

func (s Stamp) String() string {
	return fmt.Sprintf("%s/%016x", time.Unix(0, s.Clock).UTC().Format("2006-01-02T15:04:05.000000000Z"), s.Run)
}

// A Version is what one write made of a key.
type Version struct {
	Key     string
	Value   string
	Deleted bool
	Stamp   Stamp
	Via     string // This member took the write.
}

// State is how a version stands in a listing.
type State string

// A version is in one of these states.
const (
	Live    State = "live"
	Deleted State = "deleted"
	Staged  State = "staged" // It is not in effect, and may be a delete.
)

// An Item is a line of a listing.
type Item struct {
	Version
	State State
}
