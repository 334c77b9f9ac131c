package queues

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// spans is a set of positions: in order, none empty, none touching.
type spans []wire.Span

func itemSpan(seq wire.Seq) wire.Span {
	return wire.Span{From: wire.Start(seq), To: wire.Start(seq + 1)}
}

// search returns the index of the first span that ends at or after p.
func (s spans) search(p wire.Pos) int {
	i, _ := slices.BinarySearchFunc(s, p, func(x wire.Span, p wire.Pos) int {
		if x.To.Less(p) {
			return -1
		}
		return 1
	})
	return i
}

func (s *spans) add(x wire.Span) {
	if n := len(*s); n > 0 && (*s)[n-1].To == x.From {
		(*s)[n-1].To = x.To
		return
	}
	i := s.search(x.From)
	j := i
	for ; j < len(*s) && !x.To.Less((*s)[j].From); j++ {
		if (*s)[j].From.Less(x.From) {
			x.From = (*s)[j].From
		}
		if x.To.Less((*s)[j].To) {
			x.To = (*s)[j].To
		}
	}
	*s = slices.Replace(*s, i, j, x)
}

func (s *spans) remove(x wire.Span) {
	if !x.From.Less(x.To) {
		return
	}
	var kept [2]wire.Span
	rest := kept[:0]
	i := s.search(x.From)
	j := i
	for ; j < len(*s) && (*s)[j].From.Less(x.To); j++ {
		if (*s)[j].From.Less(x.From) {
			rest = append(rest, wire.Span{From: (*s)[j].From, To: x.From})
		}
		if x.To.Less((*s)[j].To) {
			rest = append(rest, wire.Span{From: x.To, To: (*s)[j].To})
		}
	}
	*s = slices.Replace(*s, i, j, rest...)
}

func (s spans) covers(x wire.Span) bool {
	i := s.search(x.To)
	return i < len(s) && !x.From.Less(s[i].From)
}

func (s spans) overlaps(x wire.Span) bool {
	i := s.search(x.From)
	if i < len(s) && s[i].To == x.From {
		i++
	}
	return i < len(s) && s[i].From.Less(x.To)
}
