package terminal

import (
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// MaxNote is the most bytes in the note of [Stream.Finish].
const MaxNote = 64

// Progress is where a named stream stands.
type Progress struct {
	Next    uint64 // The next request has this number. All before it have outcomes.
	Unread  uint64 // Recv will bring so many of those outcomes first.
	LastKey string // Request Next-1 had this key.
}

// Resume opens the stream of the given name, up to 255 bytes, where the last
// program to hold it left off. That program, if it still runs, loses the stream.
// The upstream must have a journal. If the upstream
// refuses the name, the error is a [*RejectedError].
//
// A terminal with an issued key has names of its own; holders of the data key share theirs.
//
// Send on from request Next. Recv first brings the outcomes and events that were
// not acknowledged, which may include some that the last program had received.
func (c *Client) Resume(ctx context.Context, name string) (*Stream, Progress, error) {
	if name == "" || len(name) > MaxKey {
		return nil, Progress{}, fmt.Errorf("a stream's name is 1 to %d bytes long, not %d", MaxKey, len(name))
	}
	s, err := c.open(ctx, name, false)
	if err != nil {
		return nil, Progress{}, err
	}
	claimed := s.state.Claimed()
	return s, Progress{uint64(claimed.Next), uint64(claimed.Unread), string(claimed.LastKey)}, nil
}

// Finish frees the stream's name, and closes the stream. The name then no longer counts
// against limits.streams, and its next holder starts from 1. Receive every outcome
// first, and use the stream no more meanwhile. Events that are unread are dropped.
//
// Unless the note is empty, the upstream keeps it for seven days, for the name's later
// holders to find in [Stream.Notes]. An error matches [ErrNotSent] if nothing has changed.
func (s *Stream) Finish(ctx context.Context, note []byte) error {
	if err := s.sendFinish(note); err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	defer s.Close()
	outcome, err := s.outcome(ctx, make([]Result, 1))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return outcome.Err()
}

func (s *Stream) sendFinish(note []byte) error {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	switch err := s.failure(); {
	case err != nil:
		return err
	case len(note) > MaxNote:
		return fmt.Errorf("%w: a note of %d bytes; the limit is %d", ErrTooLarge, len(note), MaxNote)
	case !s.state.MayFinish():
		return errors.New("only a stream from Resume can finish, and only once all its outcomes have been received")
	}
	s.acknowledge(mono.Now())
	s.state.Send(&wire.Request{Kind: wire.Finish, Body: note})
	s.client.loop.Kick()
	return nil
}

// Notes returns what earlier holders of the stream's name left with [Stream.Finish],
// oldest first: the last 1,024 at most.
func (s *Stream) Notes() [][]byte { return s.state.Claimed().Notes }
