package terminal

import (
	"context"
	"errors"
)

// These say what became of a request that has no reply. Every error of [Client.Call]
// matches exactly one of these three under [errors.Is].
var (
	ErrNotSent  = errors.New("not sent")        // It never left, and may be sent again.
	ErrRejected = errors.New("rejected")        // It did not run; a [RejectedError] says why.
	ErrUnknown  = errors.New("outcome unknown") // It may have run.
)

// These say why. Where a request is concerned, they come together with one of the above.
var (
	ErrTooLarge   = errors.New("too large")
	ErrBusy       = errors.New("busy")        // The upstream is at a limit, and takes no more streams or names for now.
	ErrStreamLost = errors.New("stream lost") // The upstream no longer knows the stream. Open another.
	ErrClosed     = errors.New("closed")
)

// A timeoutError reads as its cause alone, and matches [context.DeadlineExceeded] too.
type timeoutError struct{ cause error }

func (e timeoutError) Error() string   { return e.cause.Error() }
func (e timeoutError) Unwrap() []error { return []error{e.cause, context.DeadlineExceeded} }
