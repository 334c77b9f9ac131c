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

// A Receipt says what the receiver of a stream holds. It is sent only where the
// acks of frames would mislead, as when the receiver is new, has forgotten, or is full.
type Receipt struct {
	Full bool   // The last segment of data found no room.
	Have Pos    // Everything before this is held, or no longer needed.
	Held []Span // These are held beyond Have, and are in order.
}

// A Fragment is part of an item too large for one datagram.
type Fragment struct {
	Length uint32 // This is the length of the whole item.
	Digest uint64 // This is the XXH64 of the whole item.
	Offset uint32
}

// A segment starts with these flags. Those that busy streams set fit one byte.
const (
	flagItem = 1 << iota
	flagRun
	flagFirst
	flagOrigin
	flagEvents
	flagRound
	flagFragment
	flagPoll
	flagReceipt
	flagFull
)

// A Shape says what a segment's data is.
type Shape uint8

// These are the shapes.
const (
	NoData   Shape = iota
	OneItem        // The item's own length serves for the data.
	ItemRun        // It is one item or more, each behind its length.
	ItemPart       // It is the bytes of a fragment.
)

// An Origin says whose a stream is. A node adds it to what it forwards.
type Origin struct {
	Terminal []byte  // This is its name.
	Return   Address // This is the process that keeps the stream going.
}

// A Segment is one stream's part of a frame.
type Segment struct {
	StreamHeader
	Origin
	Epoch Epoch // It is the frame's.
	Poll  bool  // It asks for the stream's receipt.

	HasReceipt bool
	Receipt    Receipt

	Shape    Shape
	First    Seq // The first item has this number.
	Fragment Fragment
	Data     []byte
}

// A Context is what a segment leaves out if it has it in common with the one
// before it in the frame. The zero value is for the first.
type Context struct {
	incarnation uint64
	origin      Origin
}

// Context returns the context of the segment after s.
func (s *Segment) Context() Context { return Context{s.Ticket.Incarnation, s.Origin} }

var shapeFlags = [...]byte{OneItem: flagItem, ItemRun: flagRun, ItemPart: flagFragment}

// AppendHead encodes all but s.Data, which follows. The caller then calls SetLength.
func (s *Segment) AppendHead(b []byte, c *Context) []byte {
	newOrigin := s.Ticket.Incarnation != c.incarnation || s.Return != c.origin.Return || string(s.Terminal) != string(c.origin.Terminal)
	skips := s.Shape != NoData && s.First != s.Acked.Outcomes+1
	flags := int(shapeFlags[s.Shape] | flag(skips, flagFirst) | flag(newOrigin, flagOrigin) |
		flag(s.Acked.Events > 0, flagEvents) | flag(s.Round > 0, flagRound) | flag(s.Poll, flagPoll))
	if s.HasReceipt {
		flags |= flagReceipt
	}
	if s.HasReceipt && s.Receipt.Full {
		flags |= flagFull
	}
	b = AppendUvarint(b, flags)
	if newOrigin {
		b = binary.BigEndian.AppendUint64(b, s.Ticket.Incarnation)
		b = AppendUvarint(AppendBytes(b, s.Terminal), s.Return)
	}
	b = AppendUvarint(append(b, s.Stream[:]...), s.Ticket.Number)
	b = AppendUvarint(b, s.Acked.Outcomes)
	if s.Acked.Events > 0 {
		b = AppendUvarint(b, s.Acked.Events)
	}
	if s.Round > 0 {
		b = AppendUvarint(b, s.Round)
	}
	if s.HasReceipt {
		b = s.Receipt.appendTo(b)
	}
	if skips {
		b = AppendUvarint(b, s.First)
	}
	if s.Shape == ItemPart {
		b = AppendUvarint(b, s.Fragment.Length)
		b = binary.BigEndian.AppendUint64(b, s.Fragment.Digest)
		b = AppendUvarint(b, s.Fragment.Offset)
	}
	if s.Shape >= ItemRun {
		b = append(b, 0, 0)
	}
	return b
}

// SetLength completes a head, which ends b, once its sender knows that n bytes of data follow.
func (s *Segment) SetLength(b []byte, n int) {
	if s.Shape >= ItemRun {
		binary.BigEndian.PutUint16(b[len(b)-2:], uint16(n))
	}
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// decode reads a segment, reusing s.Receipt.Held.
func (s *Segment) decode(r *Reader, c *Context) {
	flags := r.UpTo(2*flagFull - 1)
	if flags&flagOrigin != 0 {
		*c = Context{r.Uint64(), Origin{r.Bytes(MaxName), Address(r.Uvarint())}}
	}
	r.Fill(s.Stream[:])
	s.Origin, s.Ticket = c.origin, Ticket{c.incarnation, r.Uvarint()}
	s.Acked, s.Round = Acked{Outcomes: r.Seq()}, 0
	if flags&flagEvents != 0 {
		s.Acked.Events = r.Seq()
	}
	if flags&flagRound != 0 {
		s.Round = Round(r.Uvarint())
	}
	s.Poll, s.HasReceipt = flags&flagPoll != 0, flags&flagReceipt != 0
	if s.HasReceipt {
		s.Receipt.Full = flags&flagFull != 0
		s.Receipt.decode(r)
	}
	s.First = s.Acked.Outcomes + 1
	if flags&flagFirst != 0 && flags&(flagItem|flagRun|flagFragment) != 0 {
		s.First = r.Seq()
	}
	s.decodeData(r, flags)
}

func (s *Segment) decodeData(r *Reader, flags int) {
	switch flags & (flagItem | flagRun | flagFragment) {
	case 0:
		s.Shape, s.Data = NoData, nil
		return
	case flagItem:
		item, _ := NextItem(r.rest)
		s.Shape, s.Data = OneItem, r.Take(ItemSize(len(item)))
	case flagRun:
		s.Shape, s.Data = ItemRun, r.Take(int(r.Uint16()))
	case flagFragment:
		s.Fragment = Fragment{Length: uint32(r.UpTo(MaxItem)), Digest: r.Uint64(), Offset: uint32(r.UpTo(MaxItem))}
		s.Shape, s.Data = ItemPart, r.Take(int(r.Uint16()))
		if int(s.Fragment.Offset)+len(s.Data) > int(s.Fragment.Length) {
			r.Fail()
		}
	default:
		r.Fail()
	}
	if len(s.Data) == 0 {
		r.Fail()
	}
}

// Positions are written as steps from the one before, which keeps them short.
func (rc *Receipt) appendTo(b []byte) []byte {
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
