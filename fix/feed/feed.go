// Package feed reads a terminal's feed: every message of the FIX venue that is for it,
// replies included, and news for all.
//
// Each entry has a position, which is the same at either node. A program that saves the
// position together with its own state, and starts from there again, misses nothing and
// sees nothing twice.
package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/terminal"
)

// A Position is a place in a feed, such as "0.0.17". The empty one lies before the
// oldest message that is kept.
type Position string

// Kind says what an [Entry] is.
type Kind uint8

// These are the kinds of entry.
const (
	Message Kind = iota
	// Gap stands for messages that no node saw and the venue did not replay. Most often
	// they were heartbeats, but only the venue can say so. It also stands for a malformed
	// message, which the audit trail has.
	Gap
	// End is the end of a period. What the venue had not delivered by then is lost.
	End
)

// An Entry is one item of a feed.
type Entry struct {
	Kind     Kind
	Position Position
	Message  []byte // It is valid until the reader's next call.
}

// ErrOffline says that the feed has nothing more, but that the venue may: the session is down.
var ErrOffline = errors.New("the FIX session is down, so the venue may have further reports")

const (
	longWait  = 4 * time.Second
	retryWait = 10 * time.Millisecond
)

// A Reader reads one feed in order. It is for one goroutine at a time.
type Reader struct {
	client   *terminal.Client
	position Position
	reply    []byte
	unread   []byte
	last     string // It is the note that ended the last reply, unless Next has passed it.
}

// NewReader returns a reader of the client's own feed, from after the given position.
func NewReader(client *terminal.Client, after Position) *Reader {
	return &Reader{client: client, position: after}
}

// Position returns where the reader stands. It moves on past other terminals' messages
// too, so a feed that is quiet should save this one from time to time.
func (r *Reader) Position() Position { return r.position }

// Next waits for the next entry, through any failover. An error other than the context's
// means that the client is closed or, if it matches [terminal.ErrRejected], that the
// position cannot be served.
func (r *Reader) Next(ctx context.Context) (Entry, error) {
	for {
		if e, ok := r.take(); ok {
			return e, nil
		}
		if err := r.ask(ctx, longWait); err != nil {
			return Entry{}, err
		}
	}
}

// Poll is Next, but reports false once the reader has caught up, without waiting for
// new messages. If the session is down, that comes with [ErrOffline].
func (r *Reader) Poll(ctx context.Context) (Entry, bool, error) {
	for wait := time.Duration(0); ; wait = retryWait {
		e, ok := r.take()
		if ok {
			return e, true, nil
		}
		last := r.last
		r.last = ""
		switch last {
		case fixwire.NoteCurrent:
			return Entry{}, false, nil
		case fixwire.NoteOffline:
			return Entry{}, false, ErrOffline
		}
		if err := r.ask(ctx, wait); err != nil {
			return Entry{}, false, err
		}
	}
}

func (r *Reader) take() (Entry, bool) {
	if len(r.unread) == 0 {
		return Entry{}, false
	}
	line, rest, _ := bytes.Cut(r.unread, []byte("\n"))
	position, text, _ := bytes.Cut(line, []byte("\t"))
	r.unread, r.position = rest, Position(position)
	switch {
	case len(rest) == 0:
		r.last = string(text)
		return Entry{}, false
	case string(text) == fixwire.NoteGap:
		return Entry{Kind: Gap, Position: r.position}, true
	case string(text) == fixwire.NoteEnd:
		return Entry{Kind: End, Position: r.position}, true
	}
	return Entry{Position: r.position, Message: fixwire.Unescape(text)}, true
}

// ask leaves nothing unread if the read should simply be made again.
func (r *Reader) ask(ctx context.Context, wait time.Duration) error {
	r.last = ""
	request := fmt.Appendf(nil, "%s?after=%s&wait=%v", fixwire.FeedTarget, url.QueryEscape(string(r.position)), wait)
	reply, err := r.client.Call(ctx, request, r.reply)
	switch {
	case err == nil && !bytes.HasSuffix(reply, []byte("\n")):
		return errors.New("the cluster's upstream is not a FIX venue")
	case err == nil:
		r.reply, r.unread = reply, reply
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, terminal.ErrRejected), errors.Is(err, terminal.ErrClosed):
		return err
	}
	select {
	case <-time.After(retryWait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
