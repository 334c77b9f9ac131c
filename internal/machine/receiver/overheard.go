package receiver

import (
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
)

type overheard struct {
	requests container.Table[idempotency.RequestID, overheardRequest]
	byKey    map[idempotency.KeyID]int
	checkAt  mono.Time
}

type overheardRequest struct {
	idempotency.Request
	header wire.StreamHeader
	seq    wire.Seq
	at     mono.Time
}

// forget reports whether the request was remembered.
func (o *overheard) forget(id idempotency.RequestID) bool {
	r := o.requests.Get(id)
	if r == nil {
		return false
	}
	o.requests.Remove(id)
	o.byKey[r.Key]--
	if o.byKey[r.Key] == 0 {
		delete(o.byKey, r.Key)
	}
	return true
}

// Overhear takes each request with an idempotency key that the node's relay receives.
func (c *Connector) Overhear(now mono.Time, terminal string, h *wire.StreamHeader, seq wire.Seq, q *wire.Request) {
	if s := c.streams.Get(h.Stream); s.onlyRunsHere(h, seq) {
		return
	}
	o, r := &c.overheard, describe(terminal, h.Stream, seq, q)
	if use, _ := c.keys.Look(r); use == idempotency.Replied || o.requests.Get(r.ID) != nil {
		return
	}
	if o.requests.Len() == maxOverheard {
		c.doubt(now, o.requests.At(0))
	}
	if o.byKey == nil {
		o.byKey = map[idempotency.KeyID]int{}
	}
	o.requests.Add(r.ID, &overheardRequest{r, *h, seq, now})
	o.byKey[r.Key]++
}

// onlyRunsHere reports whether no other node has run a request that came under h. The
// stream may be nil. Both nodes may have answered its open, each with its own ticket.
func (s *Stream) onlyRunsHere(h *wire.StreamHeader, seq wire.Seq) bool {
	return s != nil && s.header.Ticket == h.Ticket && s.challenge == 0 && h.Round <= s.owned && seq > s.maybeRanThrough
}

// ForgetOverheard is for when the other node has told of every call that it started.
func (c *Connector) ForgetOverheard() {
	c.overheard.requests, c.overheard.byKey = container.Table[idempotency.RequestID, overheardRequest]{}, nil
	c.learned = true
}

// DoubtOverheard is for when the other node's process will tell nothing more.
func (c *Connector) DoubtOverheard(now mono.Time) {
	for r := range c.overheard.requests.All() {
		c.doubt(now, r)
	}
}

func (c *Connector) doubtStale(now mono.Time) {
	o := &c.overheard
	if now < o.checkAt {
		return
	}
	o.checkAt = now.Add(rollCallWait / 8)
	for r := range o.requests.All() {
		switch s := c.streams.Get(r.header.Stream); {
		case s.onlyRunsHere(&r.header, r.seq) && r.seq > s.settled:
			c.learned = o.forget(r.ID)
		case now.Sub(r.at) > rollCallWait:
			c.doubt(now, r)
		}
	}
}

func (c *Connector) doubt(now mono.Time, r *overheardRequest) {
	c.overheard.forget(r.ID)
	c.keys.Doubt(now, r.Request)
	c.learned = true
}
