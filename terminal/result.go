package terminal

import "fmt"

// Kind says what a [Result] is.
type Kind uint8

// These are the kinds of result.
const (
	Replied  Kind = iota // The request ran; the body is the reply.
	Rejected             // It did not run; the body is the reason.
	Unknown              // It may have run; the body is the reason.
	Event                // The upstream sent this unasked.
	Accepted             // A quorum holds the request; see [Client.HandOver].
)

func (k Kind) String() string {
	return [...]string{"replied", "rejected", "unknown", "event", "accepted", "invalid"}[min(k, Accepted+1)]
}

// A Result is a request's outcome, or an event.
type Result struct {
	Kind  Kind
	Cause Cause  // It is set if Kind is Rejected.
	Seq   uint64 // This is the request's number, or zero for an event.
	Body  []byte
}

// Err returns the error that [Client.Call] would: a [*RejectedError], one that
// matches [ErrUnknown], or nil for the other kinds. It stays valid after the next Recv.
func (r Result) Err() error {
	switch r.Kind {
	case Rejected:
		return &RejectedError{Cause: r.Cause, Reason: string(r.Body)}
	case Unknown:
		return fmt.Errorf("%w: %s", ErrUnknown, r.Body)
	default:
		return nil
	}
}
