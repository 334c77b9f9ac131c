// Package facts lets the two nodes of a pair share what they know without waiting
// for each other.
//
// A fact stays true for good, such as "this attempt may have been sent". So facts
// may come twice, late or in any order, and two nodes merge theirs by union. A
// node records a fact and carries on; a [Log] writes it to disk, and a [Store] also
// sends it to the other node, both in the background.
package facts

import "github.com/understudy-ha/understudy/internal/mono"

// Kind is the first byte of a fact, and names the set that it belongs to.
type Kind uint8

// Kinds are stored on disk, so their numbers never change.
const (
	kindNote     Kind = 0 // A note is no fact; see [Store.Say].
	KindKey      Kind = 1 // It says what became of an idempotency key.
	KindTransfer Kind = 2 // It says what a connector had done with a stream when it lost the role.

	KindFIXNumber  Kind = 3 // It says what a FIX venue may have consumed at our numbers.
	KindFIXMessage Kind = 4 // It holds a message of a FIX session.
)

// A Set holds the facts of one kind, and decides how long it keeps them.
type Set interface {
	Kind() Kind
	// Merge adds a fact that was encoded at the given time. It reports whether the
	// fact was news, and whether it could be read.
	Merge(encoded mono.Time, fact []byte) (news, ok bool)
	// Walk passes on the facts at a place, and returns the next place or, at the
	// end, zero. Places start at zero. A fact keeps its place while the set changes.
	Walk(now mono.Time, place int, each func(fact []byte)) (next int)
}

// A Recorder takes a fact that its set has just learned first hand. It copies the fact.
type Recorder func(now mono.Time, fact []byte)

// Sets are all the facts of one process.
type Sets []Set

func (sets Sets) merge(encoded mono.Time, fact []byte) (news, ok bool) {
	for _, s := range sets {
		if len(fact) > 0 && Kind(fact[0]) == s.Kind() {
			return s.Merge(encoded, fact)
		}
	}
	return false, false
}

// A step of a walk is bounded, so that copying a million facts delays no heartbeat.
const (
	stepPlaces = 2048
	stepBytes  = 256 << 10
)

// A walk visits every fact, a few at a time. The zero value has ended.
type walk struct {
	left  Sets
	place int
}

func (w *walk) ended() bool { return len(w.left) == 0 }

func (w *walk) step(now mono.Time, each func(fact []byte)) {
	bytes := 0
	count := func(fact []byte) {
		bytes += len(fact)
		each(fact)
	}
	for n := 0; n < stepPlaces && bytes < stepBytes && !w.ended(); n++ {
		w.place = w.left[0].Walk(now, w.place, count)
		if w.place == 0 {
			w.left = w.left[1:]
		}
	}
}
