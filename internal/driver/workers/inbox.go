package workers

import (
	"context"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
)

// An Inbox stands in for a server's workers: the user's own goroutines take the
// deliveries. Nothing is queued in it, so a request starts only when it is taken.
type Inbox struct {
	unheard atomic.Bool // Handler.Unheard sets it.

	oneAtATime bool
	ready      func()
	attached   chan struct{} // It is closed once server is set.
	server     *Server
}

// NewInbox returns an inbox for one server. Unless it is nil, ready is called with
// the loop's lock when Take may have a delivery or an error.
func NewInbox(oneAtATime bool, ready func()) *Inbox {
	return &Inbox{oneAtATime: oneAtATime, ready: ready, attached: make(chan struct{})}
}

// Handler returns the handler for the server's options.
func (in *Inbox) Handler() Handler { return Handler{oneAtATime: in.oneAtATime, inbox: in} }

// Spent reports whether the handler is that of an inbox which has had its server.
func (h Handler) Spent() bool { return h.inbox != nil && h.inbox.Server() != nil }

func (in *Inbox) attach(s *Server) {
	if in != nil {
		in.server = s
		close(in.attached)
	}
}

// Server returns the inbox's server, or nil if it has none yet.
func (in *Inbox) Server() *Server {
	select {
	case <-in.attached:
		return in.server
	default:
		return nil
	}
}

// Take waits for deliveries, and passes each to put, with the lock, for as long as
// that asks for more. If ctx has ended, it still takes those that are there.
func (in *Inbox) Take(ctx context.Context, put func(*Server, *receiver.Delivery) (more bool)) error {
	if in.Server() == nil {
		select {
		case <-in.attached:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s := in.server
	s.loop.Lock()
	defer s.loop.Unlock()
	defer s.passOn()
	for !s.stopping {
		if !s.running || !s.machine.Ready() {
			// A caller that only looks must not count as a waiter, to whom the loop may be lent.
			if err := ctx.Err(); err != nil {
				return err
			}
			_ = s.work.Wait(ctx) // The next round sees the same error.
			continue
		}
		taken, more := false, true
		for more && s.start(&s.taking) {
			taken, more = true, put(s, &s.taking)
		}
		if taken {
			return nil
		}
		// The machine has answered them all itself, as it does claims and late requests.
		s.loop.Kick()
	}
	return ErrStopped
}

// passOn wakes the next goroutine in Take, if there is anything for it.
func (s *Server) passOn() {
	if s.stopping || s.running && s.machine.Ready() {
		s.work.Notify()
	}
}

// Together lets the answers that do gives share datagrams, and sends them on the
// caller's goroutine. While more requests wait, it leaves them up to answerDelay for company.
func (s *Server) Together(do func()) {
	s.loop.Lock()
	s.awake++
	s.loop.Unlock()
	do()
	s.loop.Lock()
	s.awake--
	wait := s.machine.Ready() && !s.stopping && s.due <= mono.Now().Add(answerDelay)
	if wait {
		s.offerWork()
	}
	s.loop.Unlock()
	if !wait {
		s.loop.Flush()
	}
}
