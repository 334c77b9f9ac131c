package wire

import (
	"encoding/binary"
	"math"
)

// A Serial numbers the frames of one path. Serials start at random, and wrap.
type Serial uint32

// After reports whether s is later than other.
func (s Serial) After(other Serial) bool { return int32(s-other) > 0 }

// A PathID stands for all that one end of a path remembers. It is random and never
// zero, and the end takes another when it starts afresh or has forgotten a stream.
type PathID uint32

// MaxGaps bounds the gaps in an ack.
const MaxGaps = 16

// A Gap is the frames from First to Last, which have not arrived in order.
type Gap struct{ First, Last Serial }

// An Ack says that every frame up to Seen has arrived, but for those in the gaps.
type Ack struct {
	Seen Serial
	Gaps []Gap // They are in order, and before Seen.
}

const (
	framePoll = 1 << iota
	frameAck
	frameGaps
	frameContended
)

// A Frame is what a path puts in one datagram: an ack for the opposite direction,
// and the segments of any number of streams.
type Frame struct {
	Epoch  Epoch
	Path   PathID
	Serial Serial
	Oldest Serial // The sender needs no word of the frames before this one.
	Poll   bool   // It asks for an ack at once.
	// Contended asks the peer to keep its queues short, since others wait in them too.
	Contended bool
	HasAck    bool
	Ack       Ack

	segments Reader
	context  Context
}

// AppendHead encodes all but the segments, which follow to the end of the record.
func (f *Frame) AppendHead(b []byte) []byte {
	gaps := f.Ack.Gaps
	b = append(b, flag(f.Poll, framePoll)|flag(f.Contended, frameContended)|flag(f.HasAck, frameAck)|flag(f.HasAck && len(gaps) > 0, frameGaps))
	b = binary.BigEndian.AppendUint32(AppendUvarint(b, f.Epoch), uint32(f.Path))
	b = AppendUvarint(binary.BigEndian.AppendUint32(b, uint32(f.Serial)), f.Serial-f.Oldest)
	if !f.HasAck {
		return b
	}
	b = binary.BigEndian.AppendUint32(b, uint32(f.Ack.Seen))
	if len(gaps) > 0 {
		b = AppendUvarint(b, len(gaps))
	}
	for _, g := range gaps {
		b = AppendUvarint(AppendUvarint(b, f.Ack.Seen-g.First), g.Last-g.First)
	}
	return b
}

// AppendWith encodes a whole frame.
func (f *Frame) AppendWith(b []byte, segments ...Segment) []byte {
	var c Context
	b = f.AppendHead(b)
	for _, s := range segments {
		b = s.AppendHead(b, &c)
		s.SetLength(b, len(s.Data))
		b, c = append(b, s.Data...), s.Context()
	}
	return b
}

// SetPoll sets Poll in an encoded frame, once its sender knows how much it holds.
func SetPoll(encoded []byte) { encoded[0] |= framePoll }

// Decode reads the head of a frame, reusing f.Ack.Gaps. Next then reads its segments.
func (f *Frame) Decode(body []byte) bool {
	r := Read(body)
	flags := r.Byte()
	f.Poll, f.Contended, f.HasAck = flags&framePoll != 0, flags&frameContended != 0, flags&frameAck != 0
	f.Epoch, f.Path, f.Serial = Epoch(r.Uvarint()), PathID(r.Uint32()), Serial(r.Uint32())
	f.Oldest = f.Serial - Serial(r.UpTo(math.MaxInt32))
	f.Ack.Gaps = f.Ack.Gaps[:0]
	if f.HasAck {
		f.Ack.Seen = Serial(r.Uint32())
	}
	if f.HasAck && flags&frameGaps != 0 {
		for range r.UpTo(MaxGaps) {
			first := f.Ack.Seen - Serial(r.UpTo(math.MaxInt32))
			f.Ack.Gaps = append(f.Ack.Gaps, Gap{first, first + Serial(r.UpTo(math.MaxInt32))})
		}
	}
	if f.Path == 0 {
		r.Fail()
	}
	f.segments, f.context = r, Context{}
	return r.OK()
}

// Next reads the next segment into s. It reports false at the end, or at one that is malformed.
func (f *Frame) Next(s *Segment) bool {
	if f.segments.Len() == 0 {
		return false
	}
	s.decode(&f.segments, &f.context)
	s.Epoch = f.Epoch
	return f.segments.OK()
}

// OK reports whether the head and every segment read so far were well formed.
func (f *Frame) OK() bool { return f.segments.OK() }
