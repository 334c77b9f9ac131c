package upstream

import (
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

// Terminal returns the name that the stream's terminal gave itself.
func (s Stream) Terminal() string { return s.stream.Terminal() }

// Push sends the terminal an event, such as a fill. It copies body. After a nil
// error the terminal gets the event once, in order with the stream's other events
// and outcomes, unless the stream ends or the upstream crashes first. A named
// stream's events wait for whoever resumes it. Push fails once [Run] has returned.
func (s Stream) Push(body []byte) error { return public(s.server.Push(s.stream, body)) }
