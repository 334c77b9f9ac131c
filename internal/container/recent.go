package container

import (
	"cmp"
	"iter"
	"slices"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A Recent remembers who has been heard lately. Each entry is charged to a group,
// and a full group makes room among its own, so none can push another's out.
// Like a Table's, its order depends only on what was done to it. The zero value is empty.
type Recent[G, K comparable, V any] struct {
	entries Table[K, Sighting[G, K, V]]
	groups  map[G][]*Sighting[G, K, V]
}

// A Sighting is an entry of a Recent.
type Sighting[G, K comparable, V any] struct {
	Value V
	Heard mono.Time // It is for the caller to keep up to date.
	group G
	key   K
}

// Len returns the number of entries.
func (r *Recent[G, K, V]) Len() int { return r.entries.Len() }

// Get returns the entry for key, or nil.
func (r *Recent[G, K, V]) Get(key K) *Sighting[G, K, V] { return r.entries.Get(key) }

// Add adds an entry for a key that has none. If the group has limit entries
// already, it removes the one that was heard longest ago.
func (r *Recent[G, K, V]) Add(now mono.Time, group G, key K, limit int) *Sighting[G, K, V] {
	if r.groups == nil {
		r.groups = map[G][]*Sighting[G, K, V]{}
	}
	if members := r.groups[group]; len(members) >= limit {
		r.Remove(slices.MinFunc(members, func(a, b *Sighting[G, K, V]) int { return cmp.Compare(a.Heard, b.Heard) }))
	}
	s := &Sighting[G, K, V]{Heard: now, group: group, key: key}
	r.entries.Add(key, s)
	r.groups[group] = append(r.groups[group], s)
	return s
}

// Remove removes an entry.
func (r *Recent[G, K, V]) Remove(s *Sighting[G, K, V]) {
	r.entries.Remove(s.key)
	members := r.groups[s.group]
	i := slices.Index(members, s)
	r.groups[s.group] = slices.Delete(members, i, i+1)
	if len(members) == 1 {
		delete(r.groups, s.group)
	}
}

// Forget removes the entries that were last heard before t.
func (r *Recent[G, K, V]) Forget(t mono.Time) {
	for s := range r.All() {
		if s.Heard < t {
			r.Remove(s)
		}
	}
}

// All yields every entry. The caller may remove the one just yielded.
func (r *Recent[G, K, V]) All() iter.Seq[*Sighting[G, K, V]] { return r.entries.All() }
