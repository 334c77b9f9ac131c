package terminal

import (
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A NamedStream is a name that the upstream keeps for [Client.Resume].
type NamedStream struct {
	Name     string `json:"name"`
	Terminal string `json:"terminal"` // It holds the name, or was the last to, and is charged for it.
	Owned    bool   `json:"owned"`    // The name belongs to that terminal's key, and not to the data key's holders.
	Open     bool   `json:"open"`     // A stream has it now.
	Next     uint64 `json:"next"`     // Its next request has this number.
	// Unread counts the outcomes and events that wait for its holder, and UnreadBytes is their size.
	Unread      int `json:"unread"`
	UnreadBytes int `json:"unread_bytes"`
}

// Names lists named streams, by terminal and then by name. With an issued key they are
// this terminal's own, and with the data key they are everyone's.
func (c *Client) Names(ctx context.Context) ([]NamedStream, error) {
	list := []NamedStream{}
	for after := (wire.NameID{}); ; {
		page, err := c.askAboutNames(ctx, wire.ListNames, after)
		if err != nil || len(page) == 0 {
			return list, err
		}
		for r := wire.Read(page); r.Len() > 0; {
			e := r.NameEntry()
			if !r.OK() {
				return nil, errors.New("the upstream's list of names cannot be read")
			}
			list = append(list, NamedStream{e.Name, e.Terminal, e.Owned, e.Open, uint64(e.Next), e.Unread, e.Bytes})
			after = e.NameID
		}
	}
}

// DeleteName frees a name that [Client.Names] lists under the given terminal, and drops its
// unread outcomes and events. Its next holder starts from 1, so a job that resumes it sends
// everything again. A name that is open, or that does not exist, gives a [*RejectedError].
func (c *Client) DeleteName(ctx context.Context, terminal, name string) error {
	if len(terminal) > wire.MaxName || len(name) > MaxKey {
		return fmt.Errorf("%w: %w: no terminal or stream has so long a name", ErrNotSent, ErrTooLarge)
	}
	_, err := c.askAboutNames(ctx, wire.DeleteName, wire.NameID{Terminal: terminal, Name: name})
	return err
}

// askAboutNames uses a new stream, because only a stream's first request gets past a full share of memory.
func (c *Client) askAboutNames(ctx context.Context, kind wire.RequestKind, id wire.NameID) ([]byte, error) {
	s, err := c.Open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	defer s.Close()
	c.loop.Lock()
	err = s.failure()
	if err == nil {
		s.state.Send(&wire.Request{Kind: kind, Body: id.AppendTo(nil)})
	}
	c.loop.Unlock()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	c.loop.Kick()
	outcome, err := s.outcome(ctx, make([]Result, 1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return outcome.Body, outcome.Err()
}
