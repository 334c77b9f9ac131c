package fix

import (
	"iter"
	"slices"
	"sort"
)

// An entry is one fact about a message, in the form in which it is sent and stored.
type entry struct {
	key   uint64
	owner ownerID // It is set for a message of the venue's.
	fact  []byte
}

// A series keeps entries in the order of their keys. They mostly come in that order,
// and pages keep the others from moving many.
type series struct {
	serial int // It is the series' part of a place in a walk.
	shift  int // The keys of a page are alike above so many bits.
	pages  []*page
	floor  uint64 // The entries below it have been forgotten.
}

type page struct {
	id      uint64
	entries []entry
}

// seek returns the index of the first page whose id is at least the given one.
func (s *series) seek(id uint64) int {
	if n := len(s.pages); n > 0 && s.pages[n-1].id == id {
		return n - 1
	}
	return sort.Search(len(s.pages), func(i int) bool { return s.pages[i].id >= id })
}

func (p *page) seek(key uint64) int {
	if n := len(p.entries); n == 0 || p.entries[n-1].key < key {
		return n
	}
	return sort.Search(len(p.entries), func(i int) bool { return p.entries[i].key >= key })
}

// get returns the entry with a key, or nil. It is valid until the series changes.
func (s *series) get(key uint64) *entry {
	i := s.seek(key >> s.shift)
	if i == len(s.pages) {
		return nil
	}
	p := s.pages[i]
	if j := p.seek(key); j < len(p.entries) && p.entries[j].key == key {
		return &p.entries[j]
	}
	return nil
}

// wants reports whether an entry with the key would be news.
func (s *series) wants(key uint64) bool { return key >= s.floor && s.get(key) == nil }

func (s *series) add(e entry) {
	id := e.key >> s.shift
	i := s.seek(id)
	if i == len(s.pages) || s.pages[i].id != id {
		s.pages = slices.Insert(s.pages, i, &page{id: id})
	}
	p := s.pages[i]
	p.entries = slices.Insert(p.entries, p.seek(e.key), e)
}

// from yields the entries from a key on.
func (s *series) from(key uint64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, p := range s.pages[s.seek(key>>s.shift):] {
			for j := p.seek(key); j < len(p.entries); j++ {
				if !yield(&p.entries[j]) {
					return
				}
			}
		}
	}
}

// dropPage forgets the oldest page, and returns its entries.
func (s *series) dropPage() []entry {
	entries := s.pages[0].entries
	s.pages[0], s.pages = nil, s.pages[1:]
	s.floor = max(s.floor, entries[len(entries)-1].key+1)
	return entries
}
