package queues

import "github.com/understudy-ha/understudy/internal/wire"

// maxGaps bounds the work that a ring riddled with holes can cause.
const maxGaps = 1024

// maxOpening is the size up to which a stream's item 1 gets into a full pool: it may
// be a claim, on which the freeing of that pool depends.
const maxOpening = 2 * wire.MaxKey

// Stored says what a ring did with a segment's data.
type Stored struct {
	Repeated bool // Some of it was there already.
	Refused  bool // Some of it found no room.
	Replaced bool // It took the place of parts of another version.
}

// Store takes in the items or the fragment that a segment carries.
func (r *Ring) Store(s *wire.Segment) (result Stored) {
	if s.Shape == wire.ItemPart {
		return r.storeFragment(s.First, s.Fragment, s.Data)
	}
	// Usually the data comes in order, and there is room for all of it.
	if s.First == r.have+1 && len(r.ahead) == 0 && r.Len()+len(s.Data) < ringItems && r.admitsNext(len(s.Data)) {
		r.appendRun(s.Data)
		return result
	}
	seq := s.First
	for item, rest := wire.NextItem(s.Data); item != nil; item, rest = wire.NextItem(rest) {
		switch {
		case r.Holds(seq):
			result.Repeated = true
		case !r.admits(seq, len(item)):
			r.refuse(seq)
			result.Refused = true
			return result
		default:
			r.Set(seq, nil, item)
		}
		seq++
	}
	return result
}

func (r *Ring) storeFragment(seq wire.Seq, f wire.Fragment, data []byte) (result Stored) {
	if r.Holds(seq) {
		return Stored{Repeated: true}
	}
	if !r.assembling(seq, f) {
		if !r.admits(seq, int(f.Length)) {
			r.refuse(seq)
			return Stored{Refused: true}
		}
		r.grow(seq)
		s := r.slot(seq)
		if s.chunk != nil {
			// Another primary rewrote the item differently; the two must not mix.
			r.release(s)
			r.ahead.remove(itemSpan(seq))
			result.Replaced = true
		}
		r.allocate(s, int(f.Length))
		s.digest = f.Digest
	}
	copy(r.Item(seq)[f.Offset:], data)
	r.arrived(fragmentSpan(seq, f, len(data)))
	return result
}

// assembling reports whether f belongs to an item that already has its space.
func (r *Ring) assembling(seq wire.Seq, f wire.Fragment) bool {
	if seq-r.base > wire.Seq(len(r.slots)) {
		return false
	}
	s := r.slot(seq)
	return s.chunk != nil && s.size == f.Length && s.digest == f.Digest
}

func fragmentSpan(seq wire.Seq, f wire.Fragment, n int) wire.Span {
	x := wire.Span{From: wire.Pos{Seq: seq, Offset: f.Offset}, To: wire.Pos{Seq: seq, Offset: f.Offset + uint32(n)}}
	if x.To.Offset == f.Length {
		x.To = wire.Start(seq + 1)
	}
	return x
}

// admits keeps the last of the room for the items that unblock a stream: the
// next in order before any later one, and a stream's first before any next.
func (r *Ring) admits(seq wire.Seq, n int) bool {
	switch {
	case seq == r.base+1:
		return r.pool.Fits(n) || seq == 1 && n <= maxOpening
	case seq-r.base > ringItems:
		return false
	case seq == r.have+1:
		return r.admitsNext(n)
	}
	return r.bytes+n <= ringBytes && r.pool.spares(n) && len(r.ahead) < maxGaps
}

// refuse gives up later items if the first finds no room, or they could keep it out for ever.
// The refusal's receipt tells the sender.
func (r *Ring) refuse(seq wire.Seq) {
	if seq == r.base+1 {
		r.DropAhead()
	}
}

func (r *Ring) admitsNext(n int) bool {
	return r.bytes+n <= ringBytes+2*wire.MaxItem && !r.pool.Crowded() && r.pool.Fits(n)
}

// DropAhead gives up all that has arrived beyond Have, and reports whether there was any.
// The sender must then be sent a receipt.
func (r *Ring) DropAhead() (dropped bool) {
	if len(r.ahead) == 0 {
		return false
	}
	for seq := r.have + 1; seq <= r.base+wire.Seq(len(r.slots)); seq++ {
		if s := r.slot(seq); s.chunk != nil {
			r.release(s)
		}
	}
	r.ahead = r.ahead[:0]
	return true
}

// describe fills in what the ring holds. If there are too many spans to list,
// the later ones are sent again for nothing.
func (r *Ring) describe(rc *wire.Receipt) {
	ahead := r.ahead
	rc.Have = wire.Start(r.have + 1)
	if len(ahead) > 0 && ahead[0].From == rc.Have {
		rc.Have, ahead = ahead[0].To, ahead[1:]
	}
	rc.Held = append(rc.Held[:0], ahead[:min(len(ahead), wire.MaxSpans)]...)
}
