package queues

import (
	"math/bits"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A chunk is memory for items of one ring.
type chunk struct {
	buf   []byte // It is nil while the chunk is unused.
	items int    // So many slots point into it.
	next  *chunk // It links a ring's unused chunks.
}

// A slot says where an item is. Items are stored as a segment carries them, each
// behind its length, so a run of them comes in, and goes out, with one copy.
type slot struct {
	chunk        *chunk // It is nil if the slot is empty.
	offset, size uint32
	digest       uint64 // It is zero until the item travels in fragments.
}

const (
	slotBytes = int(unsafe.Sizeof(slot{}))
	minSlots  = 4
)

func (s *slot) bytes() []byte { return s.chunk.buf[s.offset : s.offset+s.size : s.offset+s.size] }

// A Ring holds the items of one direction of a stream. An item's bytes do not
// move until it is freed or replaced. It must not be copied.
//
// Always:
//   - base <= have, and item have+1 is not whole.
//   - An item has a slot in use just if it is in (base, have] or touches ahead.
//   - bytes is the sum of those slots' sizes, and each chunk counts its slots.
type Ring struct {
	_ noCopy

	pool  *Pool
	slots []slot   // The index is an item's number, modulo a power of two.
	base  wire.Seq // Items up to here are freed.
	have  wire.Seq // (base, have] is whole.
	ahead spans    // These have arrived beyond have.
	bytes int
	tail  *chunk // The next small item goes here.

	// With many quiet streams the time goes mostly on cache misses, so a ring that holds
	// little points to nothing but its items' bytes.
	unused      *chunk
	firstChunks [2]chunk
	firstSlots  [minSlots]slot
}

// NewRing returns a ring whose first item is base+1.
func NewRing(pool *Pool, base wire.Seq) *Ring {
	r := new(Ring)
	r.Init(pool, base)
	return r
}

// Init is NewRing for a ring that is part of its stream's struct.
func (r *Ring) Init(pool *Pool, base wire.Seq) {
	r.pool, r.base, r.have = pool, base, base
	r.resetChunks()
}

// resetChunks leaves an empty ring with only its first chunks.
func (r *Ring) resetChunks() {
	r.firstChunks = [...]chunk{{next: &r.firstChunks[1]}, {}}
	r.unused = &r.firstChunks[0]
}

// Pool returns the pool that the ring is charged to.
func (r *Ring) Pool() *Pool { return r.pool }

// Base returns the last item freed.
func (r *Ring) Base() wire.Seq { return r.base }

// Have returns the last item up to which all are whole.
func (r *Ring) Have() wire.Seq { return r.have }

// Len returns the number of items in (Base, Have].
func (r *Ring) Len() int { return int(r.have - r.base) }

// Bytes returns the size of all items held, whole or not.
func (r *Ring) Bytes() int { return r.bytes }

// Size is Bytes and the size of the index.
func (r *Ring) Size() int { return r.bytes + len(r.slots)*slotBytes }

// Holds reports whether item seq is whole or already freed.
func (r *Ring) Holds(seq wire.Seq) bool {
	return seq <= r.have || len(r.ahead) > 0 && r.ahead.covers(itemSpan(seq))
}

// Item returns a whole item.
func (r *Ring) Item(seq wire.Seq) []byte { return r.slot(seq).bytes() }

func (r *Ring) slot(seq wire.Seq) *slot { return &r.slots[int(seq)&(len(r.slots)-1)] }

// Append adds the next item. Its producer answers for the limits.
func (r *Ring) Append(head, body []byte) {
	if len(r.ahead) > 0 || r.Len() == len(r.slots) {
		r.Set(r.have+1, head, body)
		return
	}
	r.have++
	s := r.slot(r.have)
	r.allocate(s, len(head)+len(body))
	s.fill(head, body)
}

// Set stores head and body as item seq, above Base, in place of any that is
// there. They may point into the item that they replace.
func (r *Ring) Set(seq wire.Seq, head, body []byte) {
	r.grow(seq)
	s := r.slot(seq)
	old := *s
	r.allocate(s, len(head)+len(body))
	s.fill(head, body)
	if old.chunk != nil {
		r.release(&old)
	}
	if seq == r.have+1 && len(r.ahead) == 0 {
		r.have++
	} else if seq > r.have {
		r.arrived(itemSpan(seq))
	}
}

func (s *slot) fill(head, body []byte) {
	item := s.bytes()
	if len(head) == 1 { // Nearly every head is one byte, for which copy is slow.
		item[0] = head[0]
	} else {
		copy(item, head)
	}
	copy(item[len(head):], body)
}

// appendRun stores a segment's data, whose first item is Have+1, in a ring with no gaps.
func (r *Ring) appendRun(data []byte) {
	if item, _ := wire.NextItem(data); item == nil {
		return
	}
	c := r.chunkFor(len(data))
	offset := len(c.buf)
	c.buf = append(c.buf, data...)
	seq, size := r.have, 0
	for item, rest := wire.NextItem(data); item != nil; item, rest = wire.NextItem(rest) {
		seq++
		if int(seq-r.base) > len(r.slots) {
			r.grow(seq)
		}
		offset, size = offset+wire.ItemSize(len(item)), size+len(item)
		s := r.slot(seq)
		s.chunk, s.offset, s.size, s.digest = c, uint32(offset-len(item)), uint32(len(item)), 0
	}
	c.items += int(seq - r.have)
	r.have, r.bytes = seq, r.bytes+size
}

// run returns the items from first on, up to last, that lie together and fit in
// room bytes, as a segment carries them. It also returns the item after those.
func (r *Ring) run(first, last wire.Seq, room int) (data []byte, next wire.Seq) {
	c := r.slot(first).chunk
	from := int(r.slot(first).offset) - wire.ItemSize(0)
	to := from
	for next = first; next <= last; next++ {
		s := r.slot(next)
		end := to + wire.ItemSize(int(s.size))
		if s.chunk != c || int(s.offset+s.size) != end || end-from > room {
			break
		}
		to = end
	}
	return c.buf[from:to], next
}

// Free drops the items up to seq. If seq is beyond Have, the ring skips to it.
func (r *Ring) Free(seq wire.Seq) {
	if seq <= r.base {
		return
	}
	for n, last := r.base+1, min(seq, r.base+wire.Seq(len(r.slots))); n <= last; {
		c, items, size := r.slot(n).chunk, 0, 0
		for ; n <= last && r.slot(n).chunk == c; n++ { // Neighbours mostly share a chunk.
			s := r.slot(n)
			s.chunk, items, size = nil, items+1, size+int(s.size)
		}
		if c != nil {
			r.discard(c, items, size)
		}
	}
	r.base = seq
	if seq > r.have {
		r.have = seq
		if len(r.ahead) > 0 {
			r.ahead.remove(wire.Span{To: wire.Start(seq + 1)})
			r.advance()
		}
	}
}

// Trim shrinks the index to what the ring holds. A busy ring is often empty for a
// moment, so this is left to the owner's idle sweep.
func (r *Ring) Trim() {
	if r.bytes == 0 {
		r.pool.account.Add(-len(r.slots) * slotBytes)
		r.slots = nil
		r.resetChunks()
	} else if slots := slotsFor(r.Len()); len(r.ahead) == 0 && slots < len(r.slots) {
		r.resize(slots)
	}
}

// Release returns all memory to the pool.
func (r *Ring) Release() {
	r.Free(r.base + wire.Seq(len(r.slots)))
	r.Trim()
}

// Abandon is Release for a ring whose items someone may still be reading: it
// leaves their memory to the garbage collector.
func (r *Ring) Abandon() {
	spare := r.pool.free
	r.pool.free = [classes][][]byte{}
	size := r.pool.spare
	r.Release()
	r.pool.free, r.pool.spare = spare, size
}

func (r *Ring) grow(seq wire.Seq) {
	if need := int(seq - r.base); need > len(r.slots) {
		r.resize(slotsFor(need))
	}
}

func slotsFor(items int) int { return 1 << bits.Len(uint(max(items, minSlots)-1)) }

func (r *Ring) resize(slots int) {
	old := r.slots
	if slots == minSlots {
		r.slots = r.firstSlots[:]
		clear(r.slots)
	} else {
		r.slots = make([]slot, slots)
	}
	for i := range min(len(old), slots) {
		n := r.base + 1 + wire.Seq(i)
		*r.slot(n) = old[int(n)&(len(old)-1)]
	}
	r.pool.account.Add((len(r.slots) - len(old)) * slotBytes)
}

// chunkFor returns a chunk with room for n more bytes.
func (r *Ring) chunkFor(n int) *chunk {
	if c := r.tail; c != nil && len(c.buf)+n <= cap(c.buf) {
		return c
	}
	if n > largeItem {
		return r.newChunk(n)
	}
	// Chunks grow with the ring, so that a thousand quiet streams stay small.
	r.tail = r.newChunk(min(max(n, r.bytes), sharedChunk))
	return r.tail
}

func (r *Ring) newChunk(n int) *chunk {
	c := r.unused
	if c == nil {
		c = new(chunk)
	}
	r.unused, c.next = c.next, nil
	c.buf = r.pool.get(n)
	return c
}

func (r *Ring) allocate(s *slot, n int) {
	c := r.chunkFor(wire.ItemSize(n))
	c.buf = wire.AppendItemLength(c.buf, n)
	offset := len(c.buf)
	c.buf = c.buf[:offset+n]
	c.items++
	r.bytes += n
	s.chunk, s.offset, s.size, s.digest = c, uint32(offset), uint32(n), 0
}

func (r *Ring) release(s *slot) {
	r.discard(s.chunk, 1, int(s.size))
	s.chunk = nil
}

// discard accounts for items of one chunk that are gone.
func (r *Ring) discard(c *chunk, items, size int) {
	r.bytes -= size
	c.items -= items
	if c.items > 0 {
		return
	}
	if c == r.tail {
		r.tail = nil
	}
	r.pool.put(c.buf)
	c.buf, c.next, r.unused = nil, r.unused, c
}

func (r *Ring) arrived(x wire.Span) {
	r.ahead.add(x)
	r.advance()
}

// advance moves have over the whole items that now follow it.
func (r *Ring) advance() {
	if len(r.ahead) > 0 && r.ahead[0].From == wire.Start(r.have+1) {
		r.have = r.ahead[0].To.Seq - 1
		r.ahead.remove(wire.Span{To: wire.Start(r.have + 1)})
	}
}

func (r *Ring) digest(seq wire.Seq) uint64 {
	s := r.slot(seq)
	if s.digest == 0 {
		s.digest = xxhash.Sum64(s.bytes())
	}
	return s.digest
}
