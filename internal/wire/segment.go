package wire

import (
	"encoding/binary"
	"math"
)

// A Pos is a place in one direction of a stream: a byte of an item. The end of
// an item is the start of the next.
type Pos struct {
	Seq    Seq
	Offset uint32
}

// End lies beyond every other position.
var End = Pos{Seq: math.MaxUint64}

// Start returns the position at which item seq begins.
func Start(seq Seq) Pos { return Pos{Seq: seq} }

// Less reports whether p comes before q.
func (p Pos) Less(q Pos) bool { return p.Seq < q.Seq || p.Seq == q.Seq && p.Offset < q.Offset }

// A Span runs from From up to, but not including, To.
type Span struct{ From, To Pos }

// Acked says how much of the way back the terminal is done with.
type Acked struct {
	Outcomes Seq // This is also the last request that it is done with.
	Events   Seq
}

// Answers returns the last item of the way back that a covers.
func (a Acked) Answers() Seq { return a.Outcomes + a.Events }

// A StreamHeader is what every segment of a stream repeats, so that a node can take
// the stream up from any one of them.
type StreamHeader struct {
	Stream StreamID
	Ticket Ticket
	Acked  Acked
	Round  Round // It is for a connector, and zero until the first roll call.
}

// MaxSpans bounds the spans in a receipt.
const MaxSpans = 12

// A Receipt tells a sender what its peer holds. The gaps between the spans are
// the NAK.
type Receipt struct {
	Seen uint32 // The newest segment that arrived had this serial.
	Full bool   // An item was turned away for lack of room.
	Have Pos    // Everything before this is held, or no longer needed.
	Held []Span // These are held beyond Have, and are in order.
}

// A Fragment is part of an item too large for one datagram.
type Fragment struct {
	Length uint32 // This is the length of the whole item.
	Digest uint64 // This is the XXH64 of the whole item.
	Offset uint32
}

// A segment starts with these flags.
const (
	flagPoll = 1 << iota
	flagReceipt
	flagFull
	flagFragment
	flagRound
)

// A Segment carries a run of a stream's items across one hop, and may carry a
// receipt for the opposite direction.
type Segment struct {
	StreamHeader
	Epoch    Epoch
	Terminal []byte // A node tells the upstream its name. It is empty on the other hops.
	Serial   uint32 // It counts this sender's segments of this stream.
	Poll     bool   // It asks for a receipt at once.

	HasReceipt bool
	Receipt    Receipt

	First      Seq // The first item has this number.
	IsFragment bool
	Fragment   Fragment
	Data       []byte // It holds items, each behind its length, or a fragment's bytes.
}

// AppendHead encodes all but s.Data, which follows to the end of the record.
func (s *Segment) AppendHead(b []byte) []byte {
	b = append(b, flag(s.Poll, flagPoll)|flag(s.HasReceipt, flagReceipt)|
		flag(s.HasReceipt && s.Receipt.Full, flagFull)|
		flag(s.IsFragment, flagFragment)|flag(s.Round > 0, flagRound))
	b = append(b, s.Stream[:]...)
	b = s.Ticket.AppendTo(b)
	b = AppendUvarint(b, s.Acked.Outcomes)
	b = AppendUvarint(b, s.Acked.Events)
	if s.Round > 0 {
		b = AppendUvarint(b, s.Round)
	}
	b = AppendUvarint(b, s.Epoch)
	b = AppendBytes(b, s.Terminal)
	b = binary.BigEndian.AppendUint32(b, s.Serial)
	if s.HasReceipt {
		b = s.Receipt.appendTo(b)
	}
	b = AppendUvarint(b, s.First)
	if s.IsFragment {
		b = AppendUvarint(b, s.Fragment.Length)
		b = binary.BigEndian.AppendUint64(b, s.Fragment.Digest)
		b = AppendUvarint(b, s.Fragment.Offset)
	}
	return b
}

// SetPoll sets Poll in an encoded segment, once its sender knows how much it holds.
func SetPoll(encoded []byte) { encoded[0] |= flagPoll }

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// Decode reads a segment, reusing s.Receipt.Held.
func (s *Segment) Decode(body []byte) bool {
	r := Read(body)
	flags := r.Byte()
	s.Poll, s.HasReceipt, s.IsFragment = flags&flagPoll != 0, flags&flagReceipt != 0, flags&flagFragment != 0
	r.Fill(s.Stream[:])
	s.Ticket = r.Ticket()
	s.Acked = Acked{Outcomes: r.Seq(), Events: r.Seq()}
	s.Round = 0
	if flags&flagRound != 0 {
		s.Round = Round(r.Uvarint())
	}
	s.Epoch = Epoch(r.Uvarint())
	s.Terminal = r.Bytes(MaxName)
	s.Serial = r.Uint32()
	if s.HasReceipt {
		s.Receipt.Full = flags&flagFull != 0
		s.Receipt.decode(&r)
	}
	s.First = r.Seq()
	if s.IsFragment {
		s.Fragment = Fragment{Length: uint32(r.UpTo(MaxItem)), Digest: r.Uint64(), Offset: uint32(r.UpTo(MaxItem))}
		if r.Len() == 0 || int(s.Fragment.Offset)+r.Len() > int(s.Fragment.Length) {
			r.Fail()
		}
	}
	s.Data = r.Rest()
	return r.OK()
}

// Positions are written as steps from the one before, which keeps them short.
func (rc *Receipt) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, rc.Seen)
	b = appendPos(b, Pos{}, rc.Have)
	b = AppendUvarint(b, len(rc.Held))
	last := rc.Have
	for _, s := range rc.Held {
		b = appendPos(appendPos(b, last, s.From), s.From, s.To)
		last = s.To
	}
	return b
}

func (rc *Receipt) decode(r *Reader) {
	rc.Seen = r.Uint32()
	rc.Have = Pos{Seq: r.Seq(), Offset: uint32(r.UpTo(MaxItem))}
	rc.Held = rc.Held[:0]
	last := rc.Have
	for range r.UpTo(MaxSpans) {
		from := readStep(r, last)
		last = readStep(r, from)
		rc.Held = append(rc.Held, Span{from, last})
	}
}

func appendPos(b []byte, last, p Pos) []byte {
	return AppendUvarint(AppendUvarint(b, p.Seq-last.Seq), p.Offset)
}

func readStep(r *Reader, last Pos) Pos {
	p := Pos{Seq: last.Seq + Seq(r.UpTo(math.MaxInt32)), Offset: uint32(r.UpTo(MaxItem))}
	if !last.Less(p) {
		r.Fail()
	}
	return p
}

// ItemSize returns the room that an item of n bytes takes in a segment.
func ItemSize(n int) int { return itemHeader + n }

const itemHeader = 2

// AppendItem adds an item to a segment's data.
func AppendItem(b, item []byte) []byte { return append(AppendItemLength(b, len(item)), item...) }

// AppendItemLength adds what goes before an item of n bytes.
func AppendItemLength(b []byte, n int) []byte { return binary.BigEndian.AppendUint16(b, uint16(n)) }

// NextItem splits the first item from a segment's data. An item is never empty,
// so nil means that no whole item is left.
func NextItem(data []byte) (item, rest []byte) {
	if len(data) <= itemHeader {
		return nil, nil
	}
	end := itemHeader + int(binary.BigEndian.Uint16(data))
	if end == itemHeader || end > len(data) {
		return nil, nil
	}
	return data[itemHeader:end], data[end:]
}
