package receiver

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The other node may die between sending a request and telling us so. But we hear
// the request too, and so remember its key until we know what became of it. Whatever
// we are never told of becomes a doubt in the table of keys.

const (
	maxOverheard = 1 << 16
	// rollCallWait is how long a primary lets an overheard request wait for its
	// terminal's roll call. Other requests under its key wait with it.
	rollCallWait = 250 * time.Millisecond
	// doubtStep bounds the doubts of one turn, so that they delay no heartbeat.
	doubtStep = 512
)

type overheard struct {
	requests overheardRequests
	// orphans wait their turn to become doubts: the process that could tell of them is gone.
	orphans []overheardRequests
	byKey   map[idempotency.KeyID]int // It counts both.
	checkAt mono.Time
	evicted int // It counts those that became doubts for lack of room.
}

type overheardRequests = container.Table[idempotency.RequestID, overheardRequest]

type overheardRequest struct {
	idempotency.Request
	header wire.StreamHeader
	seq    wire.Seq
	at     mono.Time
	// unvouched means that a process which is gone may have run it, unknown to the present one.
	unvouched bool
}

// forget reports whether the request was remembered.
func (o *overheard) forget(id idempotency.RequestID) bool {
	r := o.requests.Get(id)
	if r == nil {
		return false
	}
	o.remove(&o.requests, r)
	return true
}

func (o *overheard) remove(from *overheardRequests, r *overheardRequest) {
	from.Remove(r.ID)
	o.byKey[r.Key]--
	if o.byKey[r.Key] == 0 {
		delete(o.byKey, r.Key)
	}
}

// Overhear takes each request with an idempotency key that the node's relay receives.
func (c *Connector) Overhear(now mono.Time, terminal string, h *wire.StreamHeader, seq wire.Seq, q *wire.Request) {
	if s := c.streams.Get(h.Stream); s.onlyRunsHere(h, seq) {
		return
	}
	o := &c.overheard
	r, _ := c.keys.Resolve(ownerOf(terminal, h.Stream), terminal, h.Stream, seq, q)
	if use, _ := c.keys.Look(r); use == idempotency.Replied || o.requests.Get(r.ID) != nil {
		return
	}
	if o.requests.Len() == maxOverheard {
		// A removal moves the newest into the gap, so the same place must not be taken twice running.
		c.doubt(now, &o.requests, o.requests.At(o.evicted%maxOverheard))
		o.evicted++
	}
	if o.byKey == nil {
		o.byKey = map[idempotency.KeyID]int{}
	}
	o.requests.Add(r.ID, &overheardRequest{Request: r, header: *h, seq: seq, at: now})
	o.byKey[r.Key]++
}

// onlyRunsHere reports whether no other node has run a request that came under h. The
// stream may be nil. Both nodes may have answered its open, each with its own ticket.
func (s *Stream) onlyRunsHere(h *wire.StreamHeader, seq wire.Seq) bool {
	return s != nil && s.header.Ticket == h.Ticket && s.challenge == 0 && h.Round <= s.owned && seq > s.maybeRanThrough
}

// ForgetOverheard is for when the other node's process has told of every call that it started.
func (c *Connector) ForgetOverheard() {
	c.learned = true
	o := &c.overheard
	kept := o.takeOut(func(r *overheardRequest) bool { return r.unvouched || c.unaccounted(r) })
	if len(o.orphans) > 0 {
		for r := range o.requests.All() {
			o.remove(&o.requests, r)
		}
	} else { // This is much quicker for a full table.
		o.byKey = map[idempotency.KeyID]int{}
		for r := range kept.All() {
			o.byKey[r.Key]++
		}
	}
	o.requests = kept
}

// unaccounted reports whether r came on a live stream, and no mark shows that it never started.
// A process that is gone may then have run it, before either of the present ones heard it.
func (c *Connector) unaccounted(r *overheardRequest) bool {
	if s := c.streams.Get(r.header.Stream); s == nil || s.onlyRunsHere(&r.header, r.seq) {
		return false
	}
	t := c.transfers.of(&r.header)
	return t == nil || len(t.marks) == 0 || r.seq <= t.marks[len(t.marks)-1].bound()
}

// DoubtOverheard is for when the other node has a new process, which had started by the
// given time. What came later is probably new, and is left to its roll call or to that
// process. Call DoubtOrphans from then on.
func (c *Connector) DoubtOverheard(started mono.Time) {
	o := &c.overheard
	later := o.takeOut(func(r *overheardRequest) bool { return r.at > started })
	for r := range later.All() {
		r.unvouched = true
	}
	if o.requests.Len() > 0 {
		o.orphans = append(o.orphans, o.requests)
	}
	o.requests = later
}

// takeOut moves some of the requests to a new table. They still count under their keys.
func (o *overheard) takeOut(chosen func(*overheardRequest) bool) (taken overheardRequests) {
	for r := range o.requests.All() {
		if chosen(r) {
			o.requests.Remove(r.ID)
			taken.Add(r.ID, r)
		}
	}
	return taken
}

// DoubtOrphans does a step of what DoubtOverheard began, and reports whether any is left.
func (c *Connector) DoubtOrphans(now mono.Time) (more bool) {
	o := &c.overheard
	for n := 0; n < doubtStep && len(o.orphans) > 0; n++ {
		from := &o.orphans[0]
		c.doubt(now, from, from.At(from.Len()-1))
		if from.Len() == 0 {
			o.orphans = slices.Delete(o.orphans, 0, 1)
		}
	}
	return len(o.orphans) > 0
}

func (c *Connector) doubtStale(now mono.Time) {
	o := &c.overheard
	if now < o.checkAt {
		return
	}
	o.checkAt = now.Add(rollCallWait / 8)
	left := doubtStep
	for r := range o.requests.All() {
		if left == 0 {
			o.checkAt = now
			return
		}
		switch s := c.streams.Get(r.header.Stream); {
		case s.onlyRunsHere(&r.header, r.seq) && r.seq > s.settled:
			c.learned = o.forget(r.ID)
		case c.paused && r.at > c.pausedAt: // It gets no roll call because we are stopping.
		case now.Sub(r.at) > rollCallWait:
			c.doubt(now, &o.requests, r)
			left--
		}
	}
}

func (c *Connector) doubt(now mono.Time, from *overheardRequests, r *overheardRequest) {
	c.overheard.remove(from, r)
	c.learned = true
	// A full copy of the other node's facts names no requests, but may have brought the reply.
	if use, _ := c.keys.Look(r.Request); use != idempotency.Replied {
		c.keys.Doubt(now, r.Request)
	}
}
