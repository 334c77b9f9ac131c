package queues

import (
	"math/bits"

	"github.com/understudy-ha/understudy/internal/share"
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

// A Pool supplies the memory of many rings, and counts it against a limit. Where
// terminals share that memory, each has a Pool of its own on it, from [Pool.For].
type Pool struct {
	*memory
	account share.Account
}

// Always: the limit counts the size of the chunks and slots that the rings hold, and
// spare is the size of the chunks in free.
type memory struct {
	limit *share.Limit
	spare int
	free  [classes][][]byte
}

// NewPool returns a pool of limit bytes for one party's own use.
func NewPool(limit int) *Pool { return (&memory{limit: &share.Limit{Max: limit}}).newPool("") }

// NewSharedPool returns a pool of limit bytes, of which no terminal gets all.
func NewSharedPool(limit int) *Pool { return (&memory{limit: share.Bytes(limit)}).newPool("") }

// For returns the pool whose rings are charged to a terminal.
func (p *Pool) For(terminal string) *Pool {
	if terminal == p.account.Terminal() {
		return p
	}
	return p.newPool(terminal)
}

func (m *memory) newPool(terminal string) *Pool { return &Pool{m, m.limit.For(terminal)} }

// Used returns the bytes that the rings of all terminals hold.
func (m *memory) Used() int { return m.limit.Used() }

// Tight reports whether the largest item might not fit every terminal's share.
func (m *memory) Tight() bool { return m.limit.Tight(wire.MaxItem) || m.Used() > m.limit.Max/2 }

// AllAtShare lists the terminals whose pools are [Pool.AtShare].
func (m *memory) AllAtShare(name wire.LimitName) (list []wire.AtShare) {
	for a := range m.limit.Accounts() {
		if p := (Pool{m, *a}); p.AtShare() {
			list = append(list, wire.AtShare{Terminal: a.Terminal(), Limit: name})
		}
	}
	return list
}

// Held returns the bytes that the terminal's rings hold.
func (p *Pool) Held() int { return p.account.Held() }

// AtShare reports whether the terminal has used up all but the last quarter of its share.
func (p *Pool) AtShare() bool { return p.Held() > p.account.Share()/4*3 }

// Crowded reports whether the rest of the terminal's share is kept for streams that hold
// nothing, so that a few that hoard cannot stop the others.
func (p *Pool) Crowded() bool {
	return p.Used() > p.limit.Max/2 && (p.AtShare() || p.Used() > p.limit.Max/4*3 && !p.account.Modest(0))
}

// Short reports whether the terminal is at its share, or the largest item would not fit it.
func (p *Pool) Short() bool { return p.AtShare() || !p.Fits(wire.MaxItem) }

// Fits reports whether n more bytes stay within the terminal's share.
func (p *Pool) Fits(n int) bool { return p.account.Fits(n) }

// spares reports whether there is room for n bytes that nobody can use yet.
func (p *Pool) spares(n int) bool { return p.Used()+n <= p.limit.Max/2 || p.account.Modest(n) }

// classOf returns the class of the chunks that hold n bytes, and their size.
func classOf(n int) (class, size int) {
	if n > sharedChunk {
		steps := (n + largeStep - 1) / largeStep
		return sharedClasses + steps - sharedChunk/largeStep - 1, steps * largeStep
	}
	class = bits.Len(uint(max(n, minChunk)-1) / minChunk)
	return class, minChunk << class
}

// get returns an empty buffer with room for n bytes.
func (p *Pool) get(n int) []byte {
	class, size := classOf(n)
	p.account.Add(size)
	free := p.free[class]
	if len(free) == 0 {
		return make([]byte, 0, size)
	}
	buf := free[len(free)-1]
	free[len(free)-1] = nil
	p.free[class] = free[:len(free)-1]
	p.spare -= size
	return buf
}

func (p *Pool) put(buf []byte) {
	class, size := classOf(cap(buf))
	p.account.Add(-size)
	if p.spare+size > min(maxSpare, p.limit.Max/2) {
		// Start afresh, so that sizes that are no longer wanted do not stay for good.
		p.free, p.spare = [classes][][]byte{}, 0
	}
	p.spare += size
	p.free[class] = append(p.free[class], buf[:0])
}
