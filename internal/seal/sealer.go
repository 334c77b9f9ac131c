package seal

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// One segmented send may carry this much at most.
const (
	maxBurstDatagrams = 64
	maxBurstBytes     = 65507
)

// A Burst is datagrams for one destination, back to back. All but the last are
// Size bytes long, which is what segmentation offload asks for.
type Burst struct {
	wire.Route // To is that of the first datagram.
	Data       []byte
	Size       int
}

// A Sealer seals what one process sends.
type Sealer struct {
	// Unicast keeps datagrams for different addresses in different bursts.
	Unicast bool

	header wire.Header
	rings  [rings]struct {
		id      KeyID
		key     Key
		derived senderKey
		counter uint64 // It carries on through a rotation, so returning to a key is safe.
	}
	nonce  nonce
	buf    []byte
	bursts []Burst
}

// NewSealer returns a sealer for the process sender, which must be random and
// belong to no other sealer: the nonces start again with each.
func NewSealer(cluster uint32, sender wire.Sender, keys Keys) *Sealer {
	s := &Sealer{header: wire.Header{Version: wire.Version, Cluster: cluster, Sender: sender}}
	s.SetKeys(keys)
	return s
}

// SetKeys replaces the keys.
func (s *Sealer) SetKeys(keys Keys) {
	for i, ring := range keys.rings() {
		s.rings[i].id, s.rings[i].key, s.rings[i].derived = ring.Send.ID(), ring.Send, senderKey{}
	}
}

// Seal empties out into bursts, which are valid until the next call.
func (s *Sealer) Seal(out *wire.Outbox) []Burst {
	s.bursts = s.bursts[:0]
	s.buf = slices.Grow(s.buf[:0], out.Len()*(out.Room()+wire.Overhead+8))
	for audience := range wire.Audience(wire.Audiences) {
		for packets := out.Packets(audience); len(packets) > 0; {
			n, size := s.measure(packets)
			start := len(s.buf)
			for _, p := range packets[:n-1] {
				padded := p.Records[:size]
				clear(padded[len(p.Records):])
				s.seal(wire.Route{Audience: audience, To: p.To}, padded)
			}
			s.seal(wire.Route{Audience: audience, To: packets[n-1].To}, packets[n-1].Records)
			s.bursts = append(s.bursts, Burst{wire.Route{Audience: audience, To: packets[0].To}, s.buf[start:], size + wire.Overhead})
			packets = packets[n:]
		}
	}
	out.Reset()
	return s.bursts
}

// measure returns how many packets go into the next burst, and the size they
// are padded to. It ends a burst before a third of it would be padding.
func (s *Sealer) measure(packets []wire.Packet) (n, size int) {
	size = len(packets[0].Records)
	used := size
	for n = 1; n < min(len(packets), maxBurstDatagrams); n++ {
		next := len(packets[n].Records)
		grown := max(size, next)
		if (n+1)*(grown+wire.Overhead) > maxBurstBytes || 2*(n*grown+next) > 3*(used+next) ||
			s.Unicast && packets[n].To != packets[0].To {
			break
		}
		size, used = grown, used+next
	}
	return n, size
}

func (s *Sealer) seal(route wire.Route, records []byte) {
	which := ringOf(route.Audience)
	ring := &s.rings[which]
	ring.counter++
	if p := phaseOf(ring.counter); !ring.derived.covers(p) {
		if ring.key == (Key{}) {
			panic("seal: this process holds no key for the audience that it sends to")
		}
		ring.derived = ring.key.senderKey(s.header.Sender, which, p)
	}
	s.header.Route, s.header.Key, s.header.Counter = route, ring.id, ring.counter
	s.buf = s.header.AppendTo(s.buf)
	s.buf = ring.derived.Seal(s.buf, s.nonce.of(ring.counter), records, s.buf[len(s.buf)-wire.HeaderSize:])
}
