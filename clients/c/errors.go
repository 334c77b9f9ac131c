//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"context"
	"errors"
	"strings"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

var (
	errAgain  = errors.New("try again")
	errEnded  = errors.New("the channel is closed")
	errMisuse = errors.New("misuse")
	errNull   = misuse("a pointer that the function needs is NULL")
	errNoRoom = misuse("the capacity must be at least 1")
)

// A misuse is the caller's own mistake.
type misuse string

func (m misuse) Error() string        { return string(m) }
func (m misuse) Is(target error) bool { return target == errMisuse }

// The first match counts, in both tables.
var statuses = []struct {
	err    error
	status status
}{
	{errMisuse, C.UNDERSTUDY_MISUSE},
	{terminal.ErrNotSent, C.UNDERSTUDY_NOT_SENT},
	{terminal.ErrUnknown, C.UNDERSTUDY_UNKNOWN},
	{terminal.ErrRejected, C.UNDERSTUDY_REJECTED},
}

var whys = []struct {
	err error
	why C.understudy_why
}{
	{context.DeadlineExceeded, C.UNDERSTUDY_WHY_TIMEOUT},
	{errClosed, C.UNDERSTUDY_WHY_CLOSED},
	{terminal.ErrClosed, C.UNDERSTUDY_WHY_CLOSED},
	{upstream.ErrStreamClosed, C.UNDERSTUDY_WHY_CLOSED},
	{upstream.ErrStopped, C.UNDERSTUDY_WHY_CLOSED},
	{terminal.ErrTooLarge, C.UNDERSTUDY_WHY_TOO_LARGE},
	{upstream.ErrTooLarge, C.UNDERSTUDY_WHY_TOO_LARGE},
	{terminal.ErrBusy, C.UNDERSTUDY_WHY_BUSY},
	{upstream.ErrStreamFull, C.UNDERSTUDY_WHY_BUSY},
	{terminal.ErrStreamLost, C.UNDERSTUDY_WHY_STREAM_LOST},
	{errors.ErrUnsupported, C.UNDERSTUDY_WHY_UNSUPPORTED},
	{upstream.ErrNoEvents, C.UNDERSTUDY_WHY_UNSUPPORTED},
}

// report turns an error into a status, and makes it the calling thread's last error.
func report(err error) status {
	switch {
	case err == nil:
		return C.UNDERSTUDY_OK
	case errors.Is(err, errAgain):
		return C.UNDERSTUDY_AGAIN
	}
	last, message := C.understudy_last_error(), err.Error()
	last.why, last.cause = whyOf(err), C.UNDERSTUDY_CAUSE_UNSTATED
	if rejected, ok := errors.AsType[*terminal.RejectedError](err); ok {
		last.cause = C.understudy_cause(rejected.Cause)
	}
	if last.why == C.UNDERSTUDY_WHY_TIMEOUT {
		// A context means nothing to a C program.
		message = strings.ReplaceAll(message, context.DeadlineExceeded.Error(), "timed out")
	}
	setText(last.message[:], message)
	for _, s := range statuses {
		if errors.Is(err, s.err) {
			return s.status
		}
	}
	return C.UNDERSTUDY_FAILED
}

func whyOf(err error) C.understudy_why {
	for _, w := range whys {
		if errors.Is(err, w.err) {
			return w.why
		}
	}
	return C.UNDERSTUDY_WHY_OTHER
}

// reportWait is report for a wait that loses nothing when its time is up.
func reportWait(ctx context.Context, err error) status {
	if ended := ctx.Err(); ended != nil && errors.Is(err, ended) {
		return C.UNDERSTUDY_AGAIN
	}
	return report(err)
}
