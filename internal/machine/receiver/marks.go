package receiver

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A mark says how far a stream's requests can have started in some consecutive rounds.
// A connector may lose the role before it has heard of the rounds before its own, so a
// mark keeps the two apart, and the marks of several connectors add up in any order.
type mark struct {
	first, last wire.Round
	through     wire.Seq // No request above it started in these rounds.
	before      wire.Seq // None above it, or above through, started earlier. Earlier marks may narrow it.
}

// bound returns the last request that can have started in the mark's rounds, or before them.
func (m mark) bound() wire.Seq { return max(m.through, m.before) }

// simplified returns a mark that starts at round zero, if earlier marks could add nothing.
func (m mark) simplified() mark {
	if m.before <= m.through {
		return mark{last: m.last, through: m.through}
	}
	return m
}

func (m mark) covers(other mark) bool { return m.first <= other.first && other.last <= m.last }

// after joins m to an earlier mark that leaves no round between them.
func (m mark) after(earlier mark) mark {
	through := max(m.through, min(m.before, earlier.through))
	return mark{earlier.first, m.last, through, min(m.before, earlier.before)}.simplified()
}

// marks are those of one stream, oldest first, with some round missing between any two.
type marks []mark

// add reports whether m was news.
func (ms *marks) add(m mark) bool {
	m = m.simplified()
	if slices.ContainsFunc(*ms, func(held mark) bool { return held.covers(m) }) {
		return false
	}
	all := slices.DeleteFunc(*ms, m.covers)
	at := 0
	for at < len(all) && all[at].last < m.last {
		at++
	}
	var joined marks
	for _, next := range slices.Insert(all, at, m) {
		for n := len(joined) - 1; n >= 0 && joined[n].last+1 >= next.first; n-- {
			if !next.covers(joined[n]) {
				next = next.after(joined[n])
			}
			joined = joined[:n]
		}
		joined = append(joined, next)
	}
	*ms = joined
	return true
}
