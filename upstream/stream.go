package upstream

import (
	"context"
	"errors"

	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// These say why [Stream.Push] did not take an event. Each of its errors matches one.
var (
	ErrStreamClosed = errors.New("the stream has ended")
	ErrStreamFull   = errors.New("the terminal has too many events unread")
	ErrTooLarge     = errors.New("an event may hold 1 MiB at most")
	ErrNoEvents     = errors.New("nobody would read the event: calls, proxy requests, hand-overs and connectors have none")
	ErrStopped      = errors.New("the upstream has stopped")
)

// public turns the errors of the server and its machine into this package's.
func public(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, receiver.ErrEnded):
		return ErrStreamClosed
	case errors.Is(err, receiver.ErrFull):
		return ErrStreamFull
	case errors.Is(err, receiver.ErrTooLarge):
		return ErrTooLarge
	case errors.Is(err, receiver.ErrNoEvents):
		return ErrNoEvents
	case errors.Is(err, workers.ErrStopped):
		return ErrStopped
	}
	return err
}

// A Stream is one terminal's ordered conversation with the upstream. It may be
// kept, compared, used as a map key, and used from any goroutine.
type Stream struct {
	server *workers.Server
	stream *receiver.Stream
}

// ID returns the stream's id, as the terminal sees it too.
func (s Stream) ID() string { return s.stream.ID().String() }

// Name returns the name under which the terminal resumed the stream, or "".
func (s Stream) Name() string { return s.stream.Name() }

// Terminal returns the name of the stream's terminal, as in [Delivery].
func (s Stream) Terminal() string { return s.stream.Terminal() }

// Closed reports whether the stream has ended. If it has a name, it still takes events.
func (s Stream) Closed() bool { return s.server.Ending(s.stream) != receiver.Live }

// CarriesCalls reports whether the stream is one of the pool for its terminal's calls and
// proxy requests. Only the close of such a stream says that those have ended.
func (s Stream) CarriesCalls() bool { return s.server.CarriesCalls(s.stream) }

// Push sends the terminal an event, such as a fill. It copies body. After a nil
// error the terminal gets the event once, in order with the stream's other events
// and outcomes, unless the stream ends or the upstream crashes first; see [Stream.Sync].
// A named stream's events wait for whoever resumes it.
//
// Only streams from the terminal's Open or Resume carry events. Push fails on the
// others, and once [Run] has returned.
func (s Stream) Push(body []byte) error { return public(s.server.Push(s.stream, body)) }

// Sync waits until the events pushed so far are in the journal, where they outlive a
// crash. Without a journal its error matches [errors.ErrUnsupported]; the others are
// [ErrStreamClosed], [ErrStopped] and that of ctx. It blocks, so an [Async] handler
// should call it from another goroutine.
func (s Stream) Sync(ctx context.Context) error { return public(s.server.Sync(ctx, s.stream)) }

// Pushed returns how many events the stream has taken, or all the streams of its name.
// After a restart it counts those that the journal holds or the terminal has had, which
// are always the first so many: push the rest again.
func (s Stream) Pushed() uint64 { return s.server.Pushed(s.stream) }
