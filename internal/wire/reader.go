package wire

import (
	"encoding/binary"
	"time"
)

// A Reader takes fields from a record. After a field that is cut off or out of
// range it returns zeros, so a decoder asks OK once, at the end.
type Reader struct {
	rest []byte
	bad  bool
}

// Read starts reading b.
func Read(b []byte) Reader { return Reader{rest: b} }

// OK reports whether every field so far was whole and in range.
func (r *Reader) OK() bool { return !r.bad }

// Fail marks the record as malformed.
func (r *Reader) Fail() { r.rest, r.bad = nil, true }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Take returns the next n bytes.
func (r *Reader) Take(n int) []byte {
	if uint(n) > uint(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Rest returns all unread bytes.
func (r *Reader) Rest() []byte { return r.Take(len(r.rest)) }

// Fill reads len(dst) bytes into dst.
func (r *Reader) Fill(dst []byte) { copy(dst, r.Take(len(dst))) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	var b [1]byte
	r.Fill(b[:])
	return b[0]
}

// Bool reads a byte that is true unless zero.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint16 reads two bytes, big-endian.
func (r *Reader) Uint16() uint16 {
	var b [2]byte
	r.Fill(b[:])
	return binary.BigEndian.Uint16(b[:])
}

// Uint32 reads four bytes, big-endian.
func (r *Reader) Uint32() uint32 {
	var b [4]byte
	r.Fill(b[:])
	return binary.BigEndian.Uint32(b[:])
}

// Uint64 reads eight bytes, big-endian.
func (r *Reader) Uint64() uint64 {
	var b [8]byte
	r.Fill(b[:])
	return binary.BigEndian.Uint64(b[:])
}

// Uvarint reads an unsigned LEB128 number.
func (r *Reader) Uvarint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // Most numbers take one byte.
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// UpTo reads a Uvarint that may not exceed limit.
func (r *Reader) UpTo(limit int) int {
	v := r.Uvarint()
	if v > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(v)
}

// Seq reads a sequence number small enough that sums of a few cannot wrap.
func (r *Reader) Seq() Seq {
	v := r.Uvarint()
	if v >= 1<<60 {
		r.Fail()
		return 0
	}
	return Seq(v)
}

// Duration reads a Uvarint of nanoseconds, small enough to add to a time.
func (r *Reader) Duration() time.Duration { return time.Duration(r.Seq()) }

// Bytes reads a length of at most limit, and that many bytes.
func (r *Reader) Bytes(limit int) []byte { return r.Take(r.UpTo(limit)) }

// Ticket reads a ticket.
func (r *Reader) Ticket() Ticket { return Ticket{Incarnation: r.Uint64(), Number: r.Uvarint()} }

// AppendBytes appends what Reader.Bytes reads.
func AppendBytes[T string | []byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}

// AppendBool appends what Reader.Bool reads.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendUvarint appends what Reader.Uvarint, UpTo and Seq read.
func AppendUvarint[T ~uint64 | ~uint32 | ~uint16 | ~int64 | ~int](b []byte, v T) []byte {
	return binary.AppendUvarint(b, uint64(v))
}

// AppendTo appends what Reader.Ticket reads.
func (t Ticket) AppendTo(b []byte) []byte {
	return binary.AppendUvarint(binary.BigEndian.AppendUint64(b, t.Incarnation), t.Number)
}
