package share

import (
	"math"

	"github.com/understudy-ha/understudy/internal/wire"
)

// AppendTo encodes the limit with its holdings. A share depends on the order in which
// they grew, so a copy that must decide alike cannot work them out again.
func (l *Limit) AppendTo(b []byte) []byte {
	b = wire.AppendUvarint(wire.AppendUvarint(b, l.Max), l.Reserve)
	b = wire.AppendUvarint(b, l.holdings.Len())
	for h := range l.holdings.All() {
		b = wire.AppendUvarint(wire.AppendUvarint(wire.AppendBytes(b, h.terminal), h.held), h.counted)
	}
	return b
}

// Read reads what AppendTo wrote.
func Read(r *wire.Reader) *Limit {
	l := &Limit{Max: r.UpTo(math.MaxInt), Reserve: r.UpTo(math.MaxInt)}
	for range r.UpTo(r.Len()) {
		h := l.lookUp(string(r.Bytes(wire.MaxName)))
		h.held, h.counted = r.UpTo(math.MaxInt), r.UpTo(math.MaxInt)
		l.used += h.held
		l.counted += h.counted
	}
	return l
}

// Resize gives the limit the size and the reserve of another, and keeps its holdings.
func (l *Limit) Resize(like *Limit) { l.Max, l.Reserve = like.Max, like.Reserve }
