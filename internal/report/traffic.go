package report

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// MaxTerminals bounds the terminals in a node's status, and so in its metrics.
const MaxTerminals = 32

// Terminal is the traffic of all terminals of one name, as a node sees it.
type Terminal struct {
	Name     string `json:"name"`
	Streams  int    `json:"streams"`
	Requests uint64 `json:"requests"`
	Gaps     uint64 `json:"gaps"`     // These are losses on the way from it.
	Repeated uint64 `json:"repeated"` // It sent so many segments again for nothing.
	Resent   uint64 `json:"resent"`   // So many segments were sent to it again.
	Timeouts uint64 `json:"timeouts"`
	// Unconfirmed requests wait for the upstream, and unread outcomes for the terminal.
	Unconfirmed int `json:"unconfirmed"`
	Unread      int `json:"unread"`
	// Lag is at least how long its oldest unconfirmed request has waited.
	Lag float64 `json:"lag_seconds"`
}

// Latency is a histogram of sampled requests: the time from a node's receiving
// one to its holding the outcome.
type Latency struct {
	Bounds []float64 `json:"bounds_seconds"`
	Counts []uint64  `json:"counts"` // Each is from one bound to the next, and the last is above all.
	Sum    float64   `json:"sum_seconds"`
}

// A Sighting is what one process remembers of one request.
type Sighting struct {
	Stream   wire.StreamID `json:"stream"`
	Seq      uint64        `json:"seq"`
	First    uint64        `json:"first,omitempty"` // A named stream continues its name's count here.
	Terminal string        `json:"terminal,omitempty"`
	Queue    string        `json:"queue,omitempty"` // A node holds it here now, if it does.
	Steps    []Step        `json:"steps"`
}

// A Step is something that happened to a request, from Time to Within after it.
type Step struct {
	Stage  string        `json:"stage"`
	Time   time.Time     `json:"time"`
	Within time.Duration `json:"within_ns,omitempty"`
}

// A Query names a request: by the caller's key, or by stream and number.
type Query struct {
	Key    []byte        `json:"key,omitempty"`
	Stream wire.StreamID `json:"stream,omitzero"`
	Seq    uint64        `json:"seq,omitempty"`
}
