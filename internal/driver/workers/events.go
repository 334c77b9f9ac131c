package workers

import (
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// ErrStopped is why a server takes no event once its journal is closed.
var ErrStopped = errors.New("the upstream has stopped")

// Push sends an event, from any goroutine.
func (s *Server) Push(stream *receiver.Stream, body []byte) error {
	s.loop.Lock()
	defer s.loop.Unlock()
	if s.stopped {
		return ErrStopped
	}
	s.sendSoon()
	return s.machine.Push(stream, body)
}

// Pushed returns how many events a stream has taken.
func (s *Server) Pushed(stream *receiver.Stream) uint64 {
	s.loop.Lock()
	defer s.loop.Unlock()
	return s.machine.Pushed(stream)
}

// Ending returns why a stream is over, or receiver.Live.
func (s *Server) Ending(stream *receiver.Stream) receiver.Ending {
	s.loop.Lock()
	defer s.loop.Unlock()
	return stream.Ending()
}

// CarriesCalls is [receiver.Stream.CarriesCalls], for any goroutine.
func (s *Server) CarriesCalls(stream *receiver.Stream) bool {
	s.loop.Lock()
	defer s.loop.Unlock()
	return stream.CarriesCalls()
}

// A syncWaiter is a call of Sync, which is told when its batch is durable or never will be.
type syncWaiter struct {
	batch journal.Number
	done  chan error
}

// Sync waits until the events that a stream has taken so far are in the journal.
func (s *Server) Sync(ctx context.Context, stream *receiver.Stream) error {
	done, err := s.startSync(stream)
	if err != nil {
		return err
	}
	s.loop.Kick()
	select {
	case err := <-done:
		return err
	case <-s.journal.Failed():
		return fmt.Errorf("%w: %w", ErrStopped, s.journal.Err())
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) startSync(stream *receiver.Stream) (<-chan error, error) {
	s.loop.Lock()
	defer s.loop.Unlock()
	switch {
	case s.journal == nil:
		return nil, fmt.Errorf("%w: the upstream has no journal", errors.ErrUnsupported)
	case s.stopped:
		return nil, ErrStopped
	}
	batch, err := s.machine.SyncEvents(stream)
	if err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	s.syncs.Push(syncWaiter{batch, done})
	return done, nil
}

// endSyncs gives the waiters for the batches up to n their result.
func (s *Server) endSyncs(n journal.Number, result error) {
	for s.syncs.Len() > 0 && s.syncs.At(0).batch <= n {
		s.syncs.Pop().done <- result
	}
}
