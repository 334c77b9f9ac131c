// Package service is for a program whose state lives inside the nodes of a quorum, such as
// a ledger or a matching engine. Every node applies the same requests in the same order to
// a copy of its own, so the state survives any one host. Pass a [Service] to node.Main.
//
// # Determinism
//
// What a service does must follow from its state, the request and the [Env] alone. It
// must not read the clock, files or the network, draw random numbers, start goroutines or
// depend on the order of a map. The nodes compare their outcomes, and one that the others
// outvote stops. Package understudytest makes the same check in a test.
package service

import (
	"errors"
	"io"
	"time"
)

// A Service is a state machine. Its methods are called one at a time. All but Restore run on
// the node's working loop, so they must not block: a primary that stalls is replaced.
type Service interface {
	// Apply runs one request, and returns its reply, which it may append to buf. An error
	// rejects the request, and promises that the state is unchanged. After a panic the
	// outcome is unknown, and the service goes on with whatever state it has.
	Apply(env Env, r *Request, buf []byte) (reply []byte, err error)

	// Snapshot returns the state as it is now. Its WriteTo is called once, on another
	// goroutine, while Apply goes on. A small state can be encoded into a bytes.Buffer
	// at once; a large one needs a structure that copies on write, and a [WriteFunc].
	Snapshot() io.WriterTo

	// Restore replaces the whole state with one that a snapshot wrote, perhaps on another
	// node or in an earlier release of the program. It may take long.
	Restore(r io.Reader) error
}

// A TimerService is a [Service] that sets timers.
type TimerService interface {
	Service
	// OnTimer is called once for a timer that is due, before any later request.
	OnTimer(env Env, key string)
}

// A CloseService is a [Service] that wants to know when a terminal has gone.
type CloseService interface {
	Service
	// OnClose is called when a stream that carried a request has been closed, has fallen
	// silent for upstream.stream_timeout, or has lost its name to another. Of the streams
	// that carry a terminal's calls, only the last is reported. A stream that frees its
	// name with Finish is reported at once under that name, and later under its ID.
	OnClose(env Env, s Stream)
}

// An Env is all that a service may know of the world, and do to it. It is valid only
// during the call that it was passed to. Everything in it is the same on every node.
type Env interface {
	// Now returns the log's time in UTC. It follows the primary's clock, and never goes back.
	Now() time.Time
	// Setting returns the value of the live setting "app." + name.
	Setting(name string) (value string, ok bool)
	// Push sends an event, such as a fill, and copies it. After a nil error the terminal gets
	// it once, in order, unless the stream ends first. A named stream's events wait for
	// whoever resumes it. Each error matches one of this package's.
	Push(to Stream, event []byte) error
	// SetTimer has OnTimer called with key once the log's time has reached at. It replaces
	// any timer with that key. Timers are kept in snapshots. It panics unless the service
	// is a [TimerService].
	SetTimer(key string, at time.Time)
	// CancelTimer drops the timer with that key, if there is one.
	CancelTimer(key string)
}

// These say why [Env.Push] did not take an event.
var (
	ErrStreamClosed = errors.New("the stream has ended, or nobody has claimed the name")
	ErrStreamFull   = errors.New("the terminal has too many events unread")
	ErrTooLarge     = errors.New("an event may hold 1 MiB at most")
	ErrNoEvents     = errors.New("nobody would read the event: calls, proxy requests and hand-overs have none")
)

// A Request is what [Service.Apply] is given. Neither it nor its slices may be changed,
// or kept after the call.
type Request struct {
	// Stream is where it came from. Stream.Terminal is authenticated: only a holder of that
	// terminal's key, or of the data key, can use the name.
	Stream Stream
	Seq    uint64 // It counts from 1 in each stream, or over all the streams of a name.
	// Key is the caller's own key, if it gave one. A repeat under an idempotency key gets the
	// first outcome, and never comes here.
	Key  []byte
	Head []byte // For a request from the proxy, upstream.Head(Head) has the method, target and headers.
	Body []byte
}

// A Stream is an address for events. It is plain data, so it may be compared, kept in the
// state and written to a snapshot. To reach a terminal's named stream, set Terminal and Name.
type Stream struct {
	Terminal string
	Name     string   // The terminal resumed the stream under this name, if any.
	Shared   bool     // The name is among those that all holders of the data key share.
	ID       [16]byte // It is set only if there is no name.
}
