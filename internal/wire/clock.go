package wire

import "encoding/binary"

// A ClockID names the clock by which deadlines are judged. Zero is the upstream's
// wall clock. A pair's connectors share one of their own, with a random id.
type ClockID uint32

// A Reading is what that clock showed just before a record was sent. The zero
// value is no reading.
type Reading struct {
	Clock ClockID
	Time  int64 // It is in nanoseconds.
}

// AppendTo encodes r.
func (r Reading) AppendTo(b []byte) []byte {
	return binary.BigEndian.AppendUint64(AppendUvarint(b, r.Clock), uint64(r.Time))
}

// Reading reads what Reading.AppendTo wrote.
func (r *Reader) Reading() Reading { return Reading{ClockID(r.Uvarint()), int64(r.Uint64())} }
