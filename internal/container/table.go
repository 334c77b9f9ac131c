package container

import "iter"

// A Table is a map whose order depends only on what was done to it, so that a
// simulation can be replayed. The zero value is empty.
type Table[K comparable, V any] struct {
	index   map[K]int
	entries []entry[K, V]
	last    int // Datagrams come in runs for one stream.
}

type entry[K comparable, V any] struct {
	key   K
	value *V
}

// Len returns the number of entries.
func (t *Table[K, V]) Len() int { return len(t.entries) }

// Get returns the value for key, or nil.
func (t *Table[K, V]) Get(key K) *V {
	if t.last >= len(t.entries) || t.entries[t.last].key != key {
		i, ok := t.index[key]
		if !ok {
			return nil
		}
		t.last = i
	}
	return t.entries[t.last].value
}

// Add adds an entry for a key that has none.
func (t *Table[K, V]) Add(key K, value *V) {
	if t.index == nil {
		t.index = map[K]int{}
	}
	t.index[key] = len(t.entries)
	t.entries = append(t.entries, entry[K, V]{key, value})
}

// Remove removes key's entry, if it has one.
func (t *Table[K, V]) Remove(key K) {
	i, ok := t.index[key]
	if !ok {
		return
	}
	end := len(t.entries) - 1
	t.entries[i] = t.entries[end]
	t.index[t.entries[i].key] = i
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
