package idempotency

import (
	"cmp"
	"slices"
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
	byScope   [scopeKinds]int // It counts the records by the kind of their scope.
	bodyBytes int
	freed     map[uint64]int // It counts the freed attempts by their keys' hashes.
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
		o.records.push(rec.aged(p))
	}
	if rec.body != "" {
		o.bodyBytes += len(rec.body)
		t.bytes += len(rec.body)
		o.bodies.push(rec.aged(p))
	}
}

// shrink evicts from the terminal that holds most, so that a busy one cannot push
// out the keys of a quiet one. Its old replies go first. They keep a quarter of its
// bytes, or a table full of keys would have no reply for a caller that retries at once.
func (t *Table) shrink() {
	for t.bytes > t.limit {
		if t.victimLeft == 0 || t.victim.records.len == 0 {
			t.victim, t.victimLeft = t.largest(), evictionRun
		}
		t.victimLeft--
		switch o := t.victim; {
		case o.records.len == 0:
			return // All its records are running.
		case 4*o.bodyBytes > o.bytes():
			t.dropOldestBody(o)
		default:
			t.noteLost(o.records.oldest().at)
			t.dropOldestRecord(o)
		}
	}
}

// noteLost reports whether the loss of a record of that time shortens the horizon.
func (t *Table) noteLost(at second) bool {
	if t.anyLost && at <= t.lost {
		return false
	}
	t.lost, t.anyLost = at, true
	return true
}

func (t *Table) largest() (largest *owner) {
	for o := range t.owners.All() {
		if largest == nil || cmp.Or(o.bytes()-largest.bytes(), cmp.Compare(o.terminal, largest.terminal)) > 0 {
			largest = o
		}
	}
	return largest
}

func (t *Table) dropOldestBody(o *owner) {
	if rec := t.bodyOf(o, o.bodies.pop()); rec != nil {
		t.dropBody(rec)
	}
}

// bodyOf returns the record behind an entry of o.bodies, or nil if the body has gone.
func (t *Table) bodyOf(o *owner, entry aged) *record {
	if rec := t.records.at(entry.place); rec.owner == o && rec.aged(entry.place) == entry && rec.body != "" {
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
	oldest := o.records.pop()
	t.dropBody(t.records.at(oldest.place))
	o.byScope[t.records.at(oldest.place).scope]--
	t.unlink(oldest.place)
	t.records.remove(oldest.place)
	// The queue of bodies would otherwise keep an entry for each record that has gone.
	for o.bodies.len > 0 && t.bodyOf(o, o.bodies.oldest()) == nil {
		o.bodies.pop()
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

// Advance removes keys that have expired. Call it at least every few seconds. From
// then on, the table behaves as any other with the same records would.
func (t *Table) Advance(now mono.Time) {
	t.now, t.victimLeft = secondOf(now), 0
	if t.now == t.swept {
		return
	}
	hasExpired := func(o *owner) bool { return o.records.len > 0 && t.expired(o.records.oldest().at) }
	var due []*owner
	for o := range t.owners.All() {
		if hasExpired(o) {
			due = append(due, o)
		}
	}
	slices.SortFunc(due, func(a, b *owner) int { return cmp.Compare(a.terminal, b.terminal) })
	left := expiryStep
	for _, o := range due {
		for hasExpired(o) {
			if left == 0 {
				return
			}
			left--
			t.dropOldestRecord(o)
		}
	}
	t.swept = t.now
}

// SetLimit changes the bytes that the table keeps within.
func (t *Table) SetLimit(limit int) {
	t.limit = limit
	t.shrink()
}

// Usage says what the table holds, and how far back it has every key.
func (t *Table) Usage() wire.KeyUsage {
	u := wire.KeyUsage{Attempts: t.count, Bytes: t.bytes, Horizon: Retention}
	if t.anyLost {
		u.Horizon = min(Retention, time.Duration(max(t.now-t.lost, 0))*time.Second)
	}
	return u
}
