package replica

import (
	"math"
	"time"

	"github.com/google/btree"
)

// A timer is due at a time in Unix nanoseconds.
type timer struct {
	at  int64
	key string
}

// timers are in a tree that copies on write, so that a snapshot of millions costs nothing at once.
type timers struct {
	inOrder *btree.BTreeG[timer]
	byKey   map[string]int64
}

func newTimers() timers {
	const degree = 32
	before := func(a, b timer) bool { return a.at < b.at || a.at == b.at && a.key < b.key }
	return timers{btree.NewG(degree, before), map[string]int64{}}
}

// set puts a timer after now, so that one which sets itself again cannot keep the node busy for ever.
func (t *timers) set(key string, at, now time.Time) timer {
	left := max(at.Sub(now), 1)
	added := timer{now.UnixNano() + min(int64(left), math.MaxInt64-now.UnixNano()), key}
	t.cancel(key)
	t.add(added)
	return added
}

func (t *timers) add(added timer) {
	t.byKey[added.key] = added.at
	t.inOrder.ReplaceOrInsert(added)
}

func (t *timers) cancel(key string) {
	if at, ok := t.byKey[key]; ok {
		delete(t.byKey, key)
		t.inOrder.Delete(timer{at, key})
	}
}

func (t *timers) next() (at time.Time, ok bool) {
	first, ok := t.inOrder.Min()
	return time.Unix(0, first.at), ok
}

func (t *timers) takeDue(now time.Time) (key string, due bool) {
	first, ok := t.inOrder.Min()
	if !ok || first.at > now.UnixNano() {
		return "", false
	}
	t.cancel(first.key)
	return first.key, true
}
