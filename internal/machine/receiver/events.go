package receiver

import (
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// These say why an event is not taken.
var (
	ErrEnded    = errors.New("the stream has ended")
	ErrFull     = errors.New("the terminal has too many events unread")
	ErrNoEvents = errors.New("nobody would read the event")
	ErrTooLarge = fmt.Errorf("an event may hold %d bytes at most", wire.MaxBody)
)

// holder returns the stream that takes the events of s: whichever has its name now, or
// else s itself. It returns nil if there is none, and none can come.
func (m *Machine) holder(s *Stream) *Stream {
	switch {
	case s.key != nil:
		return m.names.Get(*s.key)
	case s.ending != Live:
		return nil
	}
	return s
}

// Push sends the terminal an event, after the outcomes that are in order so far.
// An event for a named stream goes to whichever stream has the name, or waits for the next.
func (m *Machine) Push(s *Stream, body []byte) error {
	if err := m.authority.mayPush(); err != nil {
		return err
	}
	use := s.use
	s = m.holder(s)
	switch {
	case use != wire.Conversation:
		return ErrNoEvents
	case len(body) > wire.MaxBody:
		return ErrTooLarge
	case s == nil:
		return ErrEnded
	case !m.hasRoomForEvent(s, len(body)):
		return ErrFull
	}
	s.answers.Append([]byte{byte(wire.Event)}, body)
	s.pushed++
	m.store.changed(s)
	return nil
}

// The bounds lie above the point where deliveries stop, so that a handler can push an
// event or two for the request in hand. Events leave the pool room for a reply.
func (m *Machine) hasRoomForEvent(s *Stream, size int) bool {
	events := s.answers.Len() - int(min(s.early.Base(), s.started)-s.header.Acked.Outcomes)
	return events < queues.MaxWindow && s.answers.Bytes() < 2*queues.WindowBytes && s.load.answers.Fits(size+2*wire.MaxItem)
}

// Pushed returns how many events the stream has taken, or all the streams of its name.
func (m *Machine) Pushed(s *Stream) uint64 {
	if holder := m.holder(s); holder != nil {
		return holder.pushed
	}
	return s.pushed
}

// SyncEvents returns the batch that must be durable for the stream's events so far to
// be in the journal, which the machine must have.
func (m *Machine) SyncEvents(s *Stream) (journal.Number, error) {
	s = m.holder(s)
	if s == nil {
		return 0, ErrEnded
	}
	m.store.changed(s) // The batch must not stay empty, or it would never be written.
	return m.Batch.Number(), nil
}
