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
	// flushPackets and flushTurns bound one Flush, so that data cannot starve heartbeats.
	flushPackets = 440
	flushTurns   = 4096
	// grain makes the timers of many paths share a wake-up.
	grain = mono.Time(time.Millisecond)
)

// A Hop is all of a party's paths towards one audience.
//
// Always: timers is a heap, and each entry agrees with its path's wakeAt and index.
type Hop struct {
	// Epoch is stamped on every frame.
	Epoch wire.Epoch
	// Muted makes the paths listen without sending. On changing it, call
	// [Path.Restart] and then [Link.Restart] on each.
	Muted bool
	// Keepalive, if set, makes this the end that keeps its streams going. While they
	// hold items it checks on its peer, and never less often than this.
	Keepalive time.Duration

	audience   wire.Audience
	rand       *rand.Rand
	out        *wire.Outbox
	active     container.FIFO[*Path] // These paths have something to send.
	timers     timers
	contention *contention

	// These fields are for the Flush that is running.
	packetLimit, turnsLeft int
	writer                 frameWriter
}

// NewHop returns a hop that sends to audience through out.
func NewHop(audience wire.Audience, rnd *rand.Rand, out *wire.Outbox) *Hop {
	return &Hop{audience: audience, rand: rnd, out: out, contention: new(contention)}
}

// Flush runs the timers that are due and sends what the windows allow. It
// returns when it must next be called.
func (h *Hop) Flush(now mono.Time) mono.Time {
	for len(h.timers) > 0 && h.timers[0].at <= now {
		p := h.timers[0].path
		heap.Pop(&h.timers)
		p.onTimer(now)
	}
	h.packetLimit, h.turnsLeft = h.out.Len()+flushPackets, flushTurns
	for h.active.Len() > 0 && h.hasBudget() {
		p := h.active.Pop()
		p.flush(now)
		p.active = false
		p.activate()
	}
	return h.Next(now)
}

func (h *Hop) hasBudget() bool { return h.out.Len() < h.packetLimit && h.turnsLeft > 0 }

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

// timers is a heap of paths. A path whose deadline moves later stays where it
// is and wakes for nothing, which is cheaper than moving it for every ack.
type timers []wakeUp

// A wakeUp repeats its path's wakeAt, so that sorting visits no path.
type wakeUp struct {
	at   mono.Time
	path *Path
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at < t[j].at }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].path.index, t[j].path.index = i, j
}

func (t *timers) Push(x any) {
	p := x.(*Path)
	p.index = len(*t)
	*t = append(*t, wakeUp{p.wakeAt, p})
}

func (t *timers) Pop() any {
	end := len(*t) - 1
	p := (*t)[end].path
	(*t)[end], *t = wakeUp{}, (*t)[:end]
	p.wakeAt = mono.Never
	return p
}

// wake rounds up to the grain. Equal times also spare the heap most of its work.
func (t *timers) wake(p *Path, at mono.Time) {
	if at >= p.wakeAt {
		return
	}
	queued := p.wakeAt != mono.Never
	p.wakeAt = (at + grain - 1) / grain * grain
	if queued {
		(*t)[p.index].at = p.wakeAt
		heap.Fix(t, p.index)
	} else {
		heap.Push(t, p)
	}
}

func (t *timers) cancel(p *Path) {
	if p.wakeAt != mono.Never {
		heap.Remove(t, p.index)
	}
}
