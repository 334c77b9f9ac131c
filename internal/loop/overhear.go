package loop

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// Nobody waits for a backup, so under traffic it reads its data sockets on a
// timer, in large batches, instead of waking for each datagram.
const (
	nap        = time.Millisecond
	napBatches = 8
)

// overheard is in the order of a request's journey.
var overheard = [...]wire.Audience{wire.Requests, wire.Confirms, wire.Responses}

type overhearing struct {
	wanted  bool
	napping bool
	napEnd  mono.Time
	retryAt mono.Time
}

// Overhear makes a node's loop a backup's, which also hears the primary's
// responses, or a primary's again. Only the machine's Advance may call it.
func (l *Loop) Overhear(on bool) { l.wanted = on }

// overhear joins or leaves the response group. It runs after a turn's sends, so
// that a new primary's first datagrams do not wait for it.
func (l *Loop) overhear() {
	s := l.sockets
	if s == nil || s.out[wire.Responses] == nil || l.wanted == (s.in[wire.Responses] != nil) || mono.Now() < l.retryAt {
		return
	}
	l.setNapping(false)
	l.opener.Overhear[wire.Responses] = l.wanted
	l.Lock()
	defer l.Unlock()
	if !l.wanted {
		s.in[wire.Responses].Close()
		s.in[wire.Responses] = nil
	} else if err := l.hear(s, wire.Responses, nil); err != nil {
		l.retryAt = mono.Now().Add(logEvery)
		l.opts.Logger.Warn().Err(err).Msg("the backup cannot hear responses, only confirms")
	}
}

func (l *Loop) catchUp(ready mcast.Ready) {
	if l.sockets.in[wire.Responses] == nil || !l.wanted {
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
			n := l.drain(a, napBatches)
			if busy = busy || n > 0 && a == wire.Requests; n == napBatches*batchSize {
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
		if on {
			l.poller.Ignore(l.sockets.in[a])
		} else if err := l.poller.Watch(l.sockets.in[a], int(a)); err != nil {
			l.opts.Logger.Error().Err(err).Msg("cannot watch a socket")
		}
	}
}
