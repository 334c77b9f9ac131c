package upstream

import (
	"context"
	"errors"

	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// An Inbox is a handler turned around, for a program with threads or an event loop of
// its own: it takes requests when it is ready for them. It serves one call of [Run],
// and is safe for concurrent use.
type Inbox struct{ inbox *workers.Inbox }

// InboxOptions configure [NewInbox]. All are optional.
type InboxOptions struct {
	// Pipelined lets a stream's next request be taken before the last is answered.
	Pipelined bool
	// Ready is called when [Inbox.Take] may have a request or an error. It must not
	// block or use this package.
	Ready func()
}

// NewInbox returns an inbox. Put its Handler in [Options].
func NewInbox(opts InboxOptions) *Inbox {
	return &Inbox{workers.NewInbox(!opts.Pipelined, opts.Ready)}
}

// Handler returns the handler that fills the inbox.
func (in *Inbox) Handler() Handler { return Handler(in.inbox.Handler()) }

// A Taken is a request from an [Inbox], which must be answered.
type Taken struct {
	Delivery
	Responder Responder
}

// Take waits for the next requests, fills into with as many as have come, and returns
// how many. If ctx has ended, it still takes those. Once [Run] is stopping, it fails
// with [ErrStopped].
func (in *Inbox) Take(ctx context.Context, into []Taken) (n int, err error) {
	if len(into) == 0 {
		return 0, errors.New("upstream: Take needs room for a request")
	}
	err = in.inbox.Take(ctx, func(s *workers.Server, from *receiver.Delivery) bool {
		t := &into[n]
		t.set(s, from)
		t.Responder = Responder{t.Stream, from.Seq}
		n++
		return n < len(into)
	})
	return n, public(err)
}

// Together calls answer, and then sends what that has answered. It is quicker than
// answering outside it, even for one request.
func (in *Inbox) Together(answer func()) {
	if s := in.inbox.Server(); s != nil {
		s.Together(answer)
	} else {
		answer()
	}
}
