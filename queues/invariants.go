package queues

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// An Audit checks the invariants of one party's queues. Only tests use it, so the
// linker leaves it out of programs. It changes nothing that it checks.
//
// Show it every ring and every open link, then the pools, paths and hops that must
// account for them, and then call Finish. The zero value is ready, and so is one
// that has finished.
type Audit struct {
	fault  error
	rings  []ringMemory
	links  []*Link
	chunks []chunkUse // This is scratch space for one ring.
}

type ringMemory struct {
	pool  *Pool
	bytes int
}

type chunkUse struct {
	chunk *chunk
	slots int
}

// Failf records a broken invariant. The first one is kept.
func (a *Audit) Failf(format string, args ...any) {
	if a.fault == nil {
		a.fault = fmt.Errorf(format, args...)
	}
}

// Ascending checks that no cursor is beyond the next. The names are for the message.
func (a *Audit) Ascending(names string, cursors ...wire.Seq) {
	if !slices.IsSorted(cursors) {
		a.Failf("these should not descend: %s = %d", names, slices.Clone(cursors))
	}
}

// Equal checks that two cursors agree. The names are for the message.
func (a *Audit) Equal(names string, one, other wire.Seq) {
	if one != other {
		a.Failf("these should be equal: %s = %d, %d", names, one, other)
	}
}

// Finish returns the first broken invariant, or nil.
func (a *Audit) Finish() error {
	fault := a.fault
	a.fault, a.rings, a.links = nil, a.rings[:0], a.links[:0]
	return fault
}

// Ring checks a ring, and notes the memory that it holds.
func (a *Audit) Ring(r *Ring) {
	if r.have < r.base || r.Len() > len(r.slots) {
		a.Failf("a ring of %d slots runs from %d to %d", len(r.slots), r.base, r.have)
		return
	}
	if len(r.ahead) > 0 && (!r.ahead.ordered() || r.ahead[0].From.Seq <= r.have || r.Holds(r.have+1)) {
		a.Failf("a ring that is whole up to %d has %v ahead", r.have, r.ahead)
	}
	a.slots(r)
	memory, tailInUse := len(r.slots)*slotBytes, false
	for _, use := range a.chunks {
		if use.slots != use.chunk.items {
			a.Failf("a chunk counts %d items, and %d slots point into it", use.chunk.items, use.slots)
		}
		memory += cap(use.chunk.buf)
		tailInUse = tailInUse || use.chunk == r.tail
	}
	if r.tail != nil && !tailInUse {
		a.Failf("a ring would write to a chunk that it has given back")
	}
	a.rings = append(a.rings, ringMemory{r.pool, memory})
}

// slots checks which of a ring's slots are in use, and lists their chunks.
func (a *Audit) slots(r *Ring) {
	a.chunks = a.chunks[:0]
	last := r.have
	if n := len(r.ahead); n > 0 {
		last = min(r.ahead[n-1].To.Seq, r.base+wire.Seq(len(r.slots)))
	}
	// A slot in use beyond the last item shows in the counts of bytes and of chunks.
	bytes, current := 0, 0
	for seq := r.base + 1; seq <= last; seq++ {
		s := r.slot(seq)
		if arrived := seq <= r.have || r.ahead.overlaps(itemSpan(seq)); arrived != (s.chunk != nil) {
			a.Failf("item %d has arrived: %t, but it has memory: %t", seq, arrived, !arrived)
		}
		if s.chunk == nil {
			continue
		}
		if len(a.chunks) == 0 || a.chunks[current].chunk != s.chunk {
			current = a.findChunk(s.chunk)
		}
		a.chunks[current].slots++
		bytes += int(s.size)
	}
	if bytes != r.bytes {
		a.Failf("a ring counts %d bytes, and holds %d", r.bytes, bytes)
	}
}

func (a *Audit) findChunk(c *chunk) int {
	if i := slices.IndexFunc(a.chunks, func(use chunkUse) bool { return use.chunk == c }); i >= 0 {
		return i
	}
	a.chunks = append(a.chunks, chunkUse{chunk: c})
	return len(a.chunks) - 1
}

// Pool checks that a pool counts just the memory of the rings shown.
func (a *Audit) Pool(p *Pool) {
	held := 0
	for _, r := range a.rings {
		if r.pool.memory == p.memory {
			held += r.bytes
		}
	}
	if held != p.Used() {
		a.Failf("a pool counts %d bytes, and its rings hold %d", p.Used(), held)
	}
	// Stop at the last class that should have chunks, since most pools have only small ones.
	spare := 0
	for class := 0; class < classes && spare < p.spare; class++ {
		if free := p.free[class]; len(free) > 0 {
			spare += len(free) * cap(free[0])
		}
	}
	if spare != p.spare {
		a.Failf("a pool counts %d spare bytes, and has %d", p.spare, spare)
	}
}

// Link checks a link, but not its rings.
func (a *Audit) Link(l *Link) {
	a.links = append(a.links, l)
	if n := len(l.unsent); n == 0 || l.unsent[n-1].To != wire.End || !l.unsent.ordered() {
		a.Failf("a link has %v unsent", l.unsent)
		return
	}
	if l.offered > l.out.have {
		a.Failf("a link may send up to item %d, and its ring is whole up to %d", l.offered, l.out.have)
	}
	if l.holder == 0 && l.offered > l.out.base || l.holder > 0 && l.path.holders.links[l.holder-1] != l {
		a.Failf("a link that holds items would not be asked about them")
	}
	if !l.silent() {
		a.progress(l)
	}
}

// progress checks that whatever a link has left to do will be done.
func (a *Audit) progress(l *Link) {
	// This is sendable, without its trimming of unsent.
	hasData := l.offered > l.out.base && l.unsent.overlaps(wire.Span{From: wire.Start(l.out.base + 1), To: wire.Start(l.offered + 1)})
	if (hasData && (!l.blocked || l.trial) || l.due != noControl) && l.queued&inReady == 0 {
		a.Failf("a link has something to send, and does not wait for its turn")
	}
	if l.blocked && !l.trial && l.queued&inBlocked == 0 {
		a.Failf("a link is blocked, and will never try again")
	}
	if l.headerAt != mono.Never && l.queued&inSoon == 0 {
		a.Failf("a link owes its header, and is not queued to send it")
	}
}

// Path checks a path, all of whose open links must have been shown.
func (a *Audit) Path(p *Path) {
	a.flights(p)
	a.queues(p)
	if p.window.size < minWindow || p.window.size > maxWindow {
		a.Failf("a path has a window of %d bytes", p.window.size)
	}
	if !Flagged(p.active, &p.hop.active, p) || p.canSend() && !p.active {
		a.Failf("a path's flag (active: %t) does not match its hop's queue, or its work (can send: %t)", p.active, p.canSend())
	}
	if p.silent() {
		return
	}
	if (p.waiting() || p.stalled) && p.retryAt == mono.Never && !p.ackDue {
		a.Failf("a path waits for an ack, and will never poll for it")
	}
	if p.blocked.Len() > 0 && p.trialAt == mono.Never {
		a.Failf("a path has blocked links, and no time for their trials")
	}
	if due := p.deadline(); due != mono.Never && p.wakeAt-grain >= due {
		a.Failf("a path is due at %d, and wakes at %d", due, p.wakeAt)
	}
}

func (a *Audit) flights(p *Path) {
	inFlight, least := 0, p.settled+1
	for i := range p.flights.Len() {
		f := p.flights.At(i)
		if least.After(f.serial) || f.serial.After(p.serial) {
			a.Failf("a flight has serial %d, outside [%d, %d]", f.serial, least, p.serial)
		}
		least = f.serial
		inFlight += int(f.bytes)
	}
	if inFlight != p.window.inFlight {
		a.Failf("a path counts %d bytes in flight, and has %d", p.window.inFlight, inFlight)
	}
}

// queues checks that a path's queues hold each open link as often as its flags say.
func (a *Audit) queues(p *Path) {
	flagged, queued := 0, 0
	for _, l := range a.links {
		if l.path == p {
			flagged += bits.OnesCount8(uint8(l.queued))
		}
	}
	p.eachQueue(func(q *linkQueue, bit queueSet) {
		for i := range q.Len() {
			if l := *q.At(i); !l.closed && l.queued&bit != 0 {
				queued++
			} else if !l.closed {
				a.Failf("a link is in a queue without its flag")
			}
		}
	})
	if flagged != queued {
		a.Failf("a path's links have %d flags, and %d places in its queues", flagged, queued)
	}
	if slices.ContainsFunc(p.holders.links, func(l *Link) bool { return l.closed }) {
		a.Failf("a path still counts a closed link among its holders")
	}
}

// Channel checks a channel that has been connected, with its rings and its path.
func (a *Audit) Channel(c *Channel) {
	a.Ring(c.in)
	a.Ring(c.out)
	a.Link(c.link)
	a.Path(c.link.path)
	a.Equal("Acked.Outcomes, in.Base", c.header.Acked.Outcomes, c.in.Base())
	a.Equal("Acked.Events, out.Base", c.header.Acked.Events, c.out.Base())
}

// Hop checks a hop's timers.
func (a *Audit) Hop(h *Hop) {
	for i, t := range h.timers {
		if t.path.closed {
			a.Failf("a closed path still has a timer")
		}
		if t.path.index != i || t.path.wakeAt != t.at || t.at < h.timers[max(i-1, 0)/2].at {
			a.Failf("timer %d, at %d, is out of place: its path has %d, at %d", i, t.at, t.path.index, t.path.wakeAt)
		}
	}
}

// Flagged reports whether v is in the queue once if the flag is set, and otherwise not at all.
func Flagged[T any](flag bool, queue *container.FIFO[*T], v *T) bool {
	n := 0
	for i := range queue.Len() {
		if *queue.At(i) == v {
			n++
		}
	}
	return n <= 1 && flag == (n == 1)
}

// ordered reports whether the spans are in order, with none empty and none touching.
func (s spans) ordered() bool {
	for i, x := range s {
		if !x.From.Less(x.To) || i > 0 && !s[i-1].To.Less(x.From) {
			return false
		}
	}
	return true
}
