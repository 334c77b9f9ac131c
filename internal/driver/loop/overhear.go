package loop

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// Nobody waits for a backup, so under traffic it reads its data sockets on a
// timer, in large batches, instead of waking for each datagram.
const nap = time.Millisecond

// overheard is in the order of a request's journey.
var overheard = [...]wire.Audience{wire.Requests, wire.Confirms, wire.Responses}

type overhearing struct {
	backup, responses bool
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
	if s == nil || s.out[wire.Responses] == nil {
		return
	}
	settled := l.responses == (s.in[wire.Responses] != nil) || mono.Now() < l.retryAt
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
		l.poller.Ignore(s.in[wire.Responses])
		s.in[wire.Responses].Close()
		s.in[wire.Responses] = nil
	} else if err := l.hear(s, wire.Responses, nil); err != nil {
		l.retryAt = mono.Now().Add(logEvery)
		l.opts.Logger.Warn().Err(err).Msg("the backup cannot hear responses")
	}
}

func (l *Loop) catchUp(ready mcast.Ready) {
	if !l.backup {
		return
	}
	now := mono.Now()
	if !l.napping && ready.Has(int(wire.Requests)) {
		l.setNapping(true)
		l.napEnd = now.Add(nap)
	}
	if l.napping && now >= l.napEnd {
		l.napEnd = now.Add(nap)
		busy := false
		for _, a := range overheard {
			if l.sockets.in[a] == nil {
				continue
			}
			some, more := l.drain(a)
			busy = busy || some && a == wire.Requests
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
	for _, a := range overheard {
		switch socket := l.sockets.in[a]; {
		case socket == nil:
		case on:
			l.poller.Ignore(socket)
		default:
			if err := l.poller.Watch(socket, int(a)); err != nil {
				l.opts.Logger.Error().Err(err).Msg("cannot watch a socket")
			}
		}
	}
}
