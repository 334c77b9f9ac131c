package queues

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// flushPackets bounds one Flush, so that data cannot starve heartbeats.
	flushPackets = 440
	// quantum is how many segments a link sends before the next has its turn.
	quantum = 16
	// grain makes the timers of many links share a wake-up.
	grain = mono.Time(time.Millisecond)
)

// A Hop is all of a party's links towards one audience.
//
// Always: timers is a heap, and each entry agrees with its link's wakeAt and index.
type Hop struct {
	// Epoch is stamped on every segment.
	Epoch wire.Epoch
	// Muted makes the links listen without sending. On clearing it, call
	// [Link.Restart] on each.
	Muted bool
	// Keepalive, if set, makes this the end that keeps its streams going: it
	// never gives up on a silent peer, and is never silent for longer itself.
	Keepalive time.Duration

	audience wire.Audience
	rand     *rand.Rand
	out      *wire.Outbox
	active   container.FIFO[*Path] // These paths have something to send.
	timers   timers
	segment  wire.Segment
	head     []byte
}

// NewHop returns a hop that sends to audience through out.
func NewHop(audience wire.Audience, rnd *rand.Rand, out *wire.Outbox) *Hop {
	return &Hop{audience: audience, rand: rnd, out: out}
}

// NewPath returns a path to the peer at the given address.
func (h *Hop) NewPath(to wire.Address) *Path { return &Path{hop: h, to: to, window: initialWindow} }

// Flush runs the timers that are due and sends what the windows allow. It
// returns when it must next be called.
func (h *Hop) Flush(now mono.Time) mono.Time {
	for len(h.timers) > 0 && h.timers[0].at <= now {
		l := h.timers[0].link
		heap.Pop(&h.timers)
		l.onTimer(now)
	}
	limit := h.out.Len() + flushPackets
	for h.active.Len() > 0 && h.out.Len() < limit {
		p := h.active.Pop()
		for p.ready.Len() > 0 && p.inFlight < p.window && h.out.Len() < limit {
			p.ready.Pop().sendData(now)
		}
		for p.receipts.Len() > 0 && h.out.Len() < limit {
			p.receipts.Pop().sendDueReceipt(now)
		}
		p.active = false
		p.activate()
	}
	return h.Next(now)
}

// Next returns when Flush must next be called.
func (h *Hop) Next(now mono.Time) mono.Time {
	switch {
	case h.active.Len() > 0:
		return now
	case len(h.timers) > 0:
		return h.timers[0].at
	}
	return mono.Never
}

// timers is a heap of links. A link whose deadline moves later stays where it
// is and wakes for nothing, which is cheaper than moving it for every receipt.
type timers []wakeUp

// A wakeUp repeats its link's wakeAt, so that sorting visits no link.
type wakeUp struct {
	at   mono.Time
	link *Link
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at < t[j].at }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].link.index, t[j].link.index = i, j
}

func (t *timers) Push(x any) {
	l := x.(*Link)
	l.index = len(*t)
	*t = append(*t, wakeUp{l.wakeAt, l})
}

func (t *timers) Pop() any {
	end := len(*t) - 1
	l := (*t)[end].link
	(*t)[end], *t = wakeUp{}, (*t)[:end]
	l.wakeAt = mono.Never
	return l
}

// wake rounds up to the grain. Equal times also spare the heap most of its work.
func (t *timers) wake(l *Link, at mono.Time) {
	if at >= l.wakeAt {
		return
	}
	queued := l.wakeAt != mono.Never
	l.wakeAt = (at + grain - 1) / grain * grain
	if queued {
		(*t)[l.index].at = l.wakeAt
		heap.Fix(t, l.index)
	} else {
		heap.Push(t, l)
	}
}

func (t *timers) cancel(l *Link) {
	if l.wakeAt != mono.Never {
		heap.Remove(t, l.index)
	}
}
