package container

import "iter"

// A Table is a map whose order depends only on what was done to it, so that a
// simulation can be replayed. The zero value is empty.
type Table[K comparable, V any] struct {
	index   map[K]place[V]
	entries []entry[K, V]
	last    entry[K, V] // Datagrams come in runs for one stream.
}

// A place repeats its entry's value, which spares a look-up a cache miss.
type place[V any] struct {
	index int
	value *V
}

type entry[K comparable, V any] struct {
	key   K
	value *V
}

// Len returns the number of entries.
func (t *Table[K, V]) Len() int { return len(t.entries) }

// Get returns the value for key, or nil.
func (t *Table[K, V]) Get(key K) *V {
	if t.last.value == nil || t.last.key != key {
		t.last = entry[K, V]{key, t.index[key].value}
	}
	return t.last.value
}

// Add adds an entry for a key that has none.
func (t *Table[K, V]) Add(key K, value *V) {
	if t.index == nil {
		t.index = map[K]place[V]{}
	}
	t.index[key] = place[V]{len(t.entries), value}
	t.entries = append(t.entries, entry[K, V]{key, value})
}

// Remove removes key's entry, if it has one.
func (t *Table[K, V]) Remove(key K) {
	p, ok := t.index[key]
	if !ok {
		return
	}
	i, end := p.index, len(t.entries)-1
	t.last = entry[K, V]{}
	t.entries[i] = t.entries[end]
	t.index[t.entries[i].key] = place[V]{i, t.entries[i].value}
	t.entries[end] = entry[K, V]{}
	t.entries = t.entries[:end]
	delete(t.index, key)
}

// At returns the i-th value.
func (t *Table[K, V]) At(i int) *V { return t.entries[i].value }

// All yields every value. The caller may remove the one just yielded.
func (t *Table[K, V]) All() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for i := len(t.entries) - 1; i >= 0 && yield(t.entries[i].value); i-- {
		}
	}
}
