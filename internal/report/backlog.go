package report

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A RequestID names a request by its stream and its number there. As text it is STREAM:SEQ.
type RequestID struct {
	Stream wire.StreamID
	Seq    wire.Seq
}

func (id RequestID) String() string { return fmt.Sprintf("%s:%d", id.Stream, id.Seq) }

// Compare orders requests by stream, and then by number.
func (id RequestID) Compare(other RequestID) int {
	return cmp.Or(bytes.Compare(id.Stream[:], other.Stream[:]), cmp.Compare(id.Seq, other.Seq))
}

// MarshalText implements encoding.TextMarshaler.
func (id RequestID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *RequestID) UnmarshalText(text []byte) error {
	left, right, _ := strings.Cut(string(text), ":")
	stream, hexErr := hex.DecodeString(left)
	seq, seqErr := strconv.ParseUint(right, 10, 62)
	if hexErr != nil || seqErr != nil || len(stream) != len(id.Stream) {
		return fmt.Errorf("%q names no request: write STREAM:SEQ, as `backlog list` does", text)
	}
	*id = RequestID{wire.StreamID(stream), wire.Seq(seq)}
	return nil
}

// Failure is why a request became a dead letter.
type Failure string

// These are the failures.
const (
	Rejected Failure = "rejected"
	Failed   Failure = "failed" // The handler returned an error, or panicked.
	SetAside Failure = "set aside"
)

// A DeadLetter is an accepted request that is kept until an operator retries or discards it.
type DeadLetter struct {
	Number     uint64    `json:"number"`
	Request    RequestID `json:"request"`
	Terminal   string    `json:"terminal"`
	Time       time.Time `json:"time"`
	Failure    Failure   `json:"failure"`
	Reason     string    `json:"reason"`
	MayHaveRun bool      `json:"may_have_run"`
	Retries    uint64    `json:"retries"` // So many have failed.
	Retrying   bool      `json:"retrying"`
	// Stream is the one on which a retry reaches the handler.
	Stream wire.StreamID `json:"-"`
}

// Hold is what keeps a stream's backlog from being delivered.
type Hold string

// These are the holds.
const (
	HeldBySettings    Hold = "halt or block"
	HeldByLostState   Hold = "lost state"
	HeldByDeadLetters Hold = "full dead letters"
)

// A BacklogEntry is one stream's accepted requests that have no answer yet.
type BacklogEntry struct {
	First    RequestID `json:"first"`
	Terminal string    `json:"terminal"`
	Requests int       `json:"requests"`
	Crashes  int       `json:"crashes"` // First was in flight at so many of the upstream's restarts.
	HeldBy   Hold      `json:"held_by,omitempty"`
}

// Content is a request as its handler would get it.
type Content struct {
	Key      string    `json:"key,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	Head     string    `json:"head,omitempty"` // It has the HTTP method, target and headers, if there are any.
	Body     []byte    `json:"body"`
}
