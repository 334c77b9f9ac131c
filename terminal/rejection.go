package terminal

import "errors"

// A Cause says who rejected a request, or why. Later releases may add causes.
type Cause uint8

// These are the causes of a rejection.
const (
	CauseUnstated        Cause = iota // The upstream stored the rejection before there were causes.
	CauseHandler                      // The upstream's handler rejected it; the reason is the handler's own.
	CauseProcessor                    // A node's Processor rejected it; the reason is the Processor's own.
	CauseHalt                         // An operator has halted all traffic.
	CauseBlock                        // An operator has blocked this terminal.
	CauseDeadline                     // Its deadline had passed.
	CauseKeyReused                    // Its idempotency key belongs to a request with other content.
	CauseBusy                         // The upstream is at a limit. The error matches [ErrBusy] too.
	CauseJournalReplaced              // The upstream has lost its journal, and cannot tell whether this is a repeat.
	CauseUnsupported                  // The cluster cannot do what it asks. The error matches [errors.ErrUnsupported] too.
	CauseFenced                       // A later stream has claimed the name. The error matches [ErrStreamLost] too.
	CauseEarlierRejected              // An earlier request of its hand-over was rejected.
)

var causeNames = [...]string{"unstated", "handler", "processor", "halt", "block", "deadline", "key-reused", "busy",
	"journal-replaced", "unsupported", "fenced", "earlier-rejected"}

// String returns the cause's name, such as "halt" or "key-reused".
func (c Cause) String() string {
	if int(c) >= len(causeNames) {
		return causeNames[CauseUnstated]
	}
	return causeNames[c]
}

// A RejectedError is the error of a request that did not run, or of a name that
// could not be claimed. It matches [ErrRejected]; get it with [errors.As].
type RejectedError struct {
	Cause  Cause
	Reason string
}

func (e *RejectedError) Error() string { return ErrRejected.Error() + ": " + e.Reason }

// Is reports whether target is [ErrRejected], or the error that goes with the cause.
func (e *RejectedError) Is(target error) bool {
	switch target {
	case ErrBusy:
		return e.Cause == CauseBusy
	case ErrStreamLost:
		return e.Cause == CauseFenced
	case errors.ErrUnsupported:
		return e.Cause == CauseUnsupported
	}
	return target == ErrRejected
}
