package loop

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Nobody waits for a backup, so under traffic it reads its data sockets on a
// timer, in large batches, instead of waking for each datagram.
const nap = time.Millisecond

type overhearing struct {
	backup, responses bool // The machine sets these.
	joined            bool // The response group has been joined.
	napping           bool
	napEnd            mono.Time
	retryAt           mono.Time
}

// Overhear says whether a node's loop is a backup's, and if so whether it needs
// the primary's responses too. Only the machine's Advance may call it.
func (l *Loop) Overhear(backup, responses bool) { l.backup, l.responses = backup, backup && responses }

// overhear joins or leaves the response group. It runs after a turn's sends, so
// that a new primary's first datagrams do not wait for it.
func (l *Loop) overhear() {
	s := l.sockets
	if s == nil {
		return
	}
	settled := l.responses == l.joined || mono.Now() < l.retryAt
	if !l.backup || !settled {
		l.setNapping(false)
	}
	if settled {
		return
	}
	l.opener.Overhear[wire.Responses] = l.responses
	l.Lock()
	defer l.Unlock()
	if !l.responses {
		s.Leave(wire.Responses)
	} else if err := s.Open(l.router.Endpoints(s.Addr, []wire.Audience{wire.Responses}, nil), wire.Everyone); err != nil {
		l.retryAt = mono.Now().Add(logEvery)
		l.opts.Logger.Warn().Err(err).Msg("the backup cannot hear responses")
		return
	}
	l.joined = l.responses
}

// catchUp reads a napping backup's data sockets when it is time, in the order in
// which they were opened. That of a request's journey suits the machine best.
func (l *Loop) catchUp(heardRequests bool) {
	if !l.backup {
		return
	}
	now := mono.Now()
	if !l.napping && heardRequests {
		l.setNapping(true)
		l.napEnd = now.Add(nap)
	}
	if l.napping && now >= l.napEnd {
		l.napEnd = now.Add(nap)
		busy := false
		for id := range l.sockets.In {
			in := &l.sockets.In[id]
			if in.Audience == wire.Control {
				continue
			}
			some, more := l.drain(in)
			busy = busy || some && in.Audience == wire.Requests
			if more {
				l.napEnd = now
			}
		}
		l.setNapping(busy)
	}
	if l.napping {
		l.WakeAt(l.napEnd)
	}
}

func (l *Loop) setNapping(on bool) {
	if on == l.napping {
		return
	}
	l.napping = on
	for _, in := range l.sockets.In {
		switch {
		case in.Audience == wire.Control:
		case on:
			l.transport.Ignore(in.Socket)
		default:
			if err := l.transport.Watch(in.Socket, in.ID); err != nil {
				l.opts.Logger.Error().Err(err).Msg("cannot watch a socket")
			}
		}
	}
}
