package journal

import (
	"encoding/binary"
	"iter"
	"math"
)

// A Number counts the batches of one run, from 1. It is not stored.
type Number uint64

// A Position counts the entries of a journal, from 1, over its whole life.
// Each entry added takes the next one, so an owner that starts from
// [Log.Bounds] knows an entry's position without asking.
type Position uint64

// A Mark is a place among the entries of one run. It is not stored.
type Mark uint64

// lengthBytes is the size of the length that precedes each entry.
const lengthBytes = 4

// A Batch collects entries that become durable together. The zero value is
// the empty batch number 1. Handing it over empties it and raises its number.
type Batch struct {
	data     []byte
	entries  uint64
	handed   Number // It counts the batches before this one.
	earlier  Mark   // It counts the entries of the batches before this one.
	replaces bool   // The entries before keep are obsolete.
	keep     Mark
	drop     Position
}

// Number is the number that must be durable for an entry added now to be so.
func (b *Batch) Number() Number { return b.handed + 1 }

// Size is the number of bytes that the entries take in the log.
func (b *Batch) Size() int { return len(b.data) }

// Empty reports whether there is nothing to hand over.
func (b *Batch) Empty() bool { return b.entries == 0 && !b.replaces && b.drop == 0 }

// Add copies an entry, which may be empty, into the batch.
func (b *Batch) Add(entry []byte) { b.End(append(b.Begin(), entry...)) }

// Begin starts an entry that is encoded in place: append to the result and
// pass that to End, with no other use of the batch in between.
func (b *Batch) Begin() []byte { return binary.LittleEndian.AppendUint32(b.data, 0) }

// End finishes the entry that Begin started. It must be under 4 GiB.
func (b *Batch) End(buf []byte) {
	size := uint64(len(buf) - len(b.data) - lengthBytes)
	if size > math.MaxUint32 {
		panic("journal: End got 4 GiB or more, or a buffer that is not from Begin")
	}
	binary.LittleEndian.PutUint32(buf[len(b.data):], uint32(size))
	b.data = buf
	b.entries++
}

// Checkpoint declares every entry added so far, to this batch or an earlier
// one, obsolete. Add the owner's whole state next, before handing the batch
// over: after a crash the log holds either the old entries or the new.
func (b *Batch) Checkpoint() { b.DropUpTo(b.Mark()) }

// Mark returns the place of the next entry.
func (b *Batch) Mark() Mark { return b.earlier + Mark(b.entries) }

// DropUpTo declares the entries before a mark obsolete, once this batch is durable.
// It is for an owner whose state takes several batches to write again.
func (b *Batch) DropUpTo(m Mark) { b.replaces, b.keep = true, m }

// DropBefore declares the entries before p obsolete, once this batch is
// durable. Segments that hold nothing else are deleted.
func (b *Batch) DropBefore(p Position) { b.drop = max(b.drop, p) }

// Cut hands the batch over, for [Log.Append], and leaves b as the next one.
func (b *Batch) Cut() Batch { return b.cutInto(nil) }

func (b *Batch) cutInto(buf []byte) Batch {
	full := *b
	*b = Batch{data: buf[:0], handed: full.Number(), earlier: full.Mark()}
	return full
}

// startAfter is the log's oldest wanted position once b is appended at first.
func (b *Batch) startAfter(start, first Position) Position {
	if b.replaces {
		start = max(start, first+Position(b.keep)-Position(b.earlier))
	}
	return max(start, min(b.drop, first+Position(b.entries)))
}

// Entries yields the batch's entries, for an owner that stores them some other way.
func (b *Batch) Entries() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		entry, rest, ok := nextEntry(b.data)
		for ok && yield(entry) {
			entry, rest, ok = nextEntry(rest)
		}
	}
}

// nextEntry splits the first entry off the entries in data.
func nextEntry(data []byte) (entry, rest []byte, ok bool) {
	if len(data) < lengthBytes {
		return nil, nil, false
	}
	size := binary.LittleEndian.Uint32(data)
	data = data[lengthBytes:]
	if uint64(size) > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}
