package wiretap

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// maxGaps bounds the gaps that are remembered for one direction of one stream.
const maxGaps = 256

// A gap is the numbers from first to last, which the tap has not heard.
type gap struct{ first, last wire.Seq }

// A coverage is which items of one direction of a stream the tap has heard. Nobody
// repairs a tap's losses, and it overhears the repairs of everyone else's.
type coverage struct {
	highest wire.Seq
	gaps    []gap // They are in order, and below highest.
}

// skipTo notes that item seq exists. It returns the gap that this reveals, if any.
// What came before the first item heard is no gap, since the tap may have started late.
func (c *coverage) skipTo(seq wire.Seq) (missed gap, ok bool) {
	if seq <= c.highest+1 {
		return gap{}, false
	}
	missed, ok = gap{c.highest + 1, seq - 1}, c.highest > 0
	c.gaps = append(c.gaps[max(len(c.gaps)+1-maxGaps, 0):], missed)
	c.highest = seq - 1
	return missed, ok
}

// hear notes an item, after skipTo. It reports whether the item comes after a later
// one for the first time, or has been heard before.
func (c *coverage) hear(seq wire.Seq) (late, repeat bool) {
	if seq > c.highest {
		c.highest = seq
		return false, false
	}
	i := slices.IndexFunc(c.gaps, func(g gap) bool { return g.first <= seq && seq <= g.last })
	if i < 0 {
		return false, true
	}
	rest := slices.DeleteFunc([]gap{{c.gaps[i].first, seq - 1}, {seq + 1, c.gaps[i].last}}, func(g gap) bool { return g.first > g.last })
	c.gaps = slices.Replace(c.gaps, i, i+1, rest...)
	c.gaps = c.gaps[max(len(c.gaps)-maxGaps, 0):]
	return true, false
}
