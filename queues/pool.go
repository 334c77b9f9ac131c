package queues

import (
	"math/bits"

	"github.com/understudy-ha/understudy/internal/wire"
)

// Small items share chunks, whose sizes double from minChunk to sharedChunk.
// A large item has a chunk to itself, sized in steps.
const (
	minChunk    = 1 << 8
	sharedChunk = 1 << 15
	largeItem   = sharedChunk / 3 // This is more than a jumbo frame carries.
	largeStep   = 1 << 14

	sharedClasses = 8
	classes       = sharedClasses + wire.MaxItem/largeStep

	maxSpare = 12 << 20
)

// A chunk is memory for items of one ring.
type chunk struct {
	buf   []byte
	class int
	items int // So many slots point into it.
}

// A Pool supplies the memory of many rings, and counts it against a limit.
//
// Always: used is the size of the chunks and slots that its rings hold, and spare
// is the size of the chunks in free.
type Pool struct {
	limit, used int
	spare       int
	free        [classes][]*chunk
}

// NewPool returns a pool of limit bytes.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

// Used returns the bytes that rings hold.
func (p *Pool) Used() int { return p.used }

// Crowded reports whether the rest of the pool is kept for streams that hold
// nothing, so that a few that hoard cannot stop the others.
func (p *Pool) Crowded() bool { return p.used > p.limit/4*3 }

// Short reports whether the pool would turn some stream's next item away.
func (p *Pool) Short() bool { return p.Crowded() || !p.Fits(wire.MaxItem) }

// Fits reports whether n more bytes stay within the limit.
func (p *Pool) Fits(n int) bool { return p.used+n <= p.limit }

func (p *Pool) get(n int) *chunk {
	class := bits.Len(uint(max(n, minChunk)-1) / minChunk)
	size := minChunk << class
	if n > sharedChunk {
		steps := (n + largeStep - 1) / largeStep
		class, size = sharedClasses+steps-sharedChunk/largeStep-1, steps*largeStep
	}
	p.used += size
	free := p.free[class]
	if len(free) == 0 {
		return newChunk(class, size)
	}
	c := free[len(free)-1]
	free[len(free)-1] = nil
	p.free[class] = free[:len(free)-1]
	p.spare -= size
	return c
}

// newChunk keeps the smallest chunks beside their bytes. Many quiet streams use those, and
// their time goes mostly on cache misses.
func newChunk(class, size int) *chunk {
	if size > minChunk {
		return &chunk{buf: make([]byte, 0, size), class: class}
	}
	small := new(struct {
		chunk
		bytes [minChunk]byte
	})
	small.buf = small.bytes[:0]
	return &small.chunk
}

func (p *Pool) put(c *chunk) {
	p.used -= cap(c.buf)
	if p.spare+cap(c.buf) > min(maxSpare, p.limit/2) {
		// Start afresh, so that sizes that are no longer wanted do not stay for good.
		p.free, p.spare = [classes][]*chunk{}, 0
	}
	c.buf = c.buf[:0]
	p.spare += cap(c.buf)
	p.free[c.class] = append(p.free[c.class], c)
}
