package idempotency

import (
	"container/heap"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// Retention is how long a key is kept, if the table has room.
	Retention = 24 * time.Hour

	// These are what a record and an owner take, with their share of the indexes.
	recordBytes = 128
	ownerBytes  = 256

	// expiryStep bounds the records that one Advance removes.
	expiryStep = 1024
	// evictionRun is how many evictions share one search for the largest owner.
	evictionRun = 32
)

// A second is a time on the table's clock. It is negative for a fact from before the start.
type second int32

func secondOf(t mono.Time) second {
	const farthest = 1 << 29
	return second(max(time.Duration(t)/time.Second, -farthest))
}

// An owner is a terminal's name, and the records that it is charged for.
type owner struct {
	terminal  string
	count     int
	bodyBytes int
	// Records that are running are in neither queue. One may have left bodies
	// since it was queued there.
	records, bodies oldestFirst
}

func (o *owner) bytes() int { return o.count*recordBytes + o.bodyBytes }

type retention struct {
	limit, bytes, count int
	now, swept          second

	victim     *owner
	victimLeft int
	// lost is the time of the newest record that was evicted before it expired.
	lost    second
	anyLost bool
}

func (t *Table) ownerOf(terminal string) *owner {
	o := t.owners.Get(terminal)
	if o == nil {
		o = &owner{terminal: terminal}
		t.owners.Add(terminal, o)
		t.bytes += ownerBytes
	}
	return o
}

// charge accounts for a record that is new, or has just ended.
func (t *Table) charge(p place) {
	rec := t.records.at(p)
	o := rec.owner
	if !rec.charged {
		rec.charged = true
		o.count++
		t.count++
		t.bytes += recordBytes
	}
	if !rec.running && !rec.queued {
		rec.queued = true
		heap.Push(&o.records, aged{rec.at, p})
	}
	if rec.body != "" {
		o.bodyBytes += len(rec.body)
		t.bytes += len(rec.body)
		heap.Push(&o.bodies, aged{rec.at, p})
	}
}

// shrink evicts from the terminal that holds most, so that a busy one cannot push
// out the keys of a quiet one. Its old replies go first. They keep a quarter of its
// bytes, or a table full of keys would have no reply for a caller that retries at once.
func (t *Table) shrink() {
	for t.bytes > t.limit {
		if t.victimLeft == 0 || len(t.victim.records) == 0 {
			t.victim, t.victimLeft = t.largest(), evictionRun
		}
		t.victimLeft--
		switch o := t.victim; {
		case len(o.records) == 0:
			return // All its records are running.
		case 4*o.bodyBytes > o.bytes():
			t.dropOldestBody(o)
		default:
			oldest := o.records[0].at
			if !t.anyLost || oldest > t.lost {
				t.lost, t.anyLost = oldest, true
			}
			t.dropOldestRecord(o)
		}
	}
}

func (t *Table) largest() (largest *owner) {
	for o := range t.owners.All() {
		if largest == nil || o.bytes() > largest.bytes() {
			largest = o
		}
	}
	return largest
}

func (t *Table) dropOldestBody(o *owner) {
	if rec := t.bodyOf(o, heap.Pop(&o.bodies).(aged)); rec != nil {
		t.dropBody(rec)
	}
}

// bodyOf returns the record behind an entry of o.bodies, or nil if the body has gone.
func (t *Table) bodyOf(o *owner, entry aged) *record {
	if rec := t.records.at(entry.place); rec.owner == o && rec.at == entry.at && rec.body != "" {
		return rec
	}
	return nil
}

func (t *Table) dropBody(rec *record) {
	rec.owner.bodyBytes -= len(rec.body)
	t.bytes -= len(rec.body)
	rec.body, rec.bodyKept = "", false
}

func (t *Table) dropOldestRecord(o *owner) {
	oldest := heap.Pop(&o.records).(aged)
	t.dropBody(t.records.at(oldest.place))
	t.unlink(oldest.place)
	t.records.remove(oldest.place)
	// The queue of bodies would otherwise keep an entry for each record that has gone.
	for len(o.bodies) > 0 && t.bodyOf(o, o.bodies[0]) == nil {
		heap.Pop(&o.bodies)
	}
	o.count--
	t.count--
	t.bytes -= recordBytes
	if o.count == 0 {
		t.owners.Remove(o.terminal)
		t.bytes -= ownerBytes
	}
}

func (t *Table) expired(at second) bool { return time.Duration(t.now-at)*time.Second > Retention }

// Advance removes keys that have expired. Call it at least every few seconds.
func (t *Table) Advance(now mono.Time) {
	t.now = secondOf(now)
	if t.now == t.swept {
		return
	}
	left := expiryStep
	for o := range t.owners.All() {
		for len(o.records) > 0 && t.expired(o.records[0].at) {
			if left == 0 {
				return
			}
			left--
			t.dropOldestRecord(o)
		}
	}
	t.swept = t.now
}

// Usage says what the table holds, and how far back it has every key.
func (t *Table) Usage() wire.KeyUsage {
	u := wire.KeyUsage{Attempts: t.count, Bytes: t.bytes, Horizon: Retention}
	if t.anyLost {
		u.Horizon = min(Retention, time.Duration(max(t.now-t.lost, 0))*time.Second)
	}
	return u
}

type aged struct {
	at    second
	place place
}

// oldestFirst is a heap, because merged facts come in any order.
type oldestFirst []aged

func (q oldestFirst) Len() int           { return len(q) }
func (q oldestFirst) Less(i, j int) bool { return q[i].at < q[j].at }
func (q oldestFirst) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *oldestFirst) Push(x any)        { *q = append(*q, x.(aged)) }

func (q *oldestFirst) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
