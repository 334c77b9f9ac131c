package seal

import (
	"net/netip"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// One segmented send may carry this much at most.
const (
	maxBurstDatagrams = 64
	maxBurstBytes     = 65507
)

// maxRecipients bounds the terminals whose keys a sealer keeps derived.
const maxRecipients = 1 << 14

// A Burst is datagrams for one destination, back to back. All but the last are
// Size bytes long, which is what segmentation offload asks for.
type Burst struct {
	wire.Route // To is that of the first datagram.
	Data       []byte
	Size       int
	// These are as in a wire.Delivery.
	Direct netip.AddrPort
	Trial  bool
}

type recipient struct {
	terminal wire.Terminal
	key      KeyID
}

// A Sealer seals what one process sends.
type Sealer struct {
	// Unicast keeps datagrams for different addresses in different bursts.
	Unicast bool

	header wire.Header
	keys   heldKeys
	ids    [purposes]KeyID
	// The counters carry on through a rotation, so returning to a key is safe.
	// Every datagram but those for the control audience counts as data.
	dataCounter, controlCounter uint64

	derived    [purposes]senderKey // That for toTerminal is last's.
	last       recipient
	recipients map[recipient]senderKey

	nameSize int // A terminal's name adds so many bytes to its headers.
	nonce    nonce
	buf      []byte
	bursts   []Burst
}

// NewSealer returns a sealer for the process with this salt, which must be random
// and belong to no other sealer: the nonces start again with each.
func NewSealer(cluster uint32, salt wire.Salt, keys Keys) *Sealer {
	s := &Sealer{header: wire.Header{Version: wire.Version, Cluster: cluster, Salt: salt, Terminal: keys.Terminal.Terminal}}
	s.SetKeys(keys)
	if s.keys.isTerminal() {
		s.nameSize = len(s.header.Terminal.AppendTo(nil))
	}
	return s
}

// SetKeys replaces the keys with others for the same party.
func (s *Sealer) SetKeys(keys Keys) {
	s.keys, s.derived, s.recipients = keys.held(), [purposes]senderKey{}, map[recipient]senderKey{}
	s.ids = [purposes]KeyID{data: keys.Data.Send.ID(), control: keys.Control.Send.ID(), fromTerminal: keys.Terminal.From}
}

// OutboxSize returns the size to give an outbox, so that sealed datagrams fit an MTU.
func (s *Sealer) OutboxSize(mtu int) int { return mtu - wire.IPOverhead - s.nameSize }

// Seal empties out into bursts, which are valid until the next call.
func (s *Sealer) Seal(out *wire.Outbox) []Burst {
	s.bursts = s.bursts[:0]
	s.buf = slices.Grow(s.buf[:0], out.Len()*(out.Room()+wire.Overhead+s.nameSize+8))
	for _, audience := range sendOrder {
		for packets := out.Packets(audience); len(packets) > 0; {
			n, size := s.measure(packets)
			s.sealBurst(audience, packets[:n], size)
			packets = packets[n:]
		}
	}
	out.Reset()
	return s.bursts
}

// sendOrder puts a connector's facts before its responses, so that a node which dies
// between the two has given no caller an outcome that its peer lacks.
var sendOrder = [wire.Audiences]wire.Audience{wire.Control, wire.Requests, wire.Forwards, wire.Confirms, wire.Responses}

// measure returns how many packets go into the next burst, and the size they
// are padded to. It ends a burst before a third of it would be padding.
func (s *Sealer) measure(packets []wire.Packet) (n, size int) {
	first := &packets[0]
	size = len(first.Records)
	used := size
	for n = 1; n < min(len(packets), maxBurstDatagrams); n++ {
		p := &packets[n]
		next := len(p.Records)
		grown := max(size, next)
		if (n+1)*(grown+wire.Overhead+s.nameSize) > maxBurstBytes || 2*(n*grown+next) > 3*(used+next) ||
			s.Unicast && p.To != first.To || p.Direct != first.Direct || p.Trial != first.Trial || p.Size != first.Size {
			break
		}
		size, used = grown, used+next
	}
	return n, size
}

func (s *Sealer) sealBurst(audience wire.Audience, packets []wire.Packet, size int) {
	start, first := len(s.buf), &packets[0]
	burst := Burst{Route: wire.Route{Audience: audience, To: first.To}, Direct: first.Direct, Trial: first.Trial}
	for i := range packets {
		records := packets[i].Records
		if i < len(packets)-1 {
			clear(records[len(records):size])
			records = records[:size]
		}
		s.seal(audience, &packets[i], records)
		if burst.Size == 0 {
			burst.Size = len(s.buf) - start
		}
	}
	if burst.Size > 0 {
		burst.Data = s.buf[start:]
		s.bursts = append(s.bursts, burst)
	}
}

// seal appends one datagram. It leaves out one for a terminal whose key has just
// been retired.
func (s *Sealer) seal(audience wire.Audience, p *wire.Packet, records []byte) {
	h, counter := &s.header, &s.dataCounter
	h.Route, h.Role = wire.Route{Audience: audience, To: p.To}, p.Role
	switch {
	case audience == wire.Control:
		counter = &s.controlCounter
	case s.keys.isTerminal():
		h.Role = wire.FromTerminal
	}
	*counter++
	which := purposeOf(h.Role, audience)
	h.Key, h.Counter = s.ids[which], *counter
	if which == toTerminal {
		h.Key = p.Key
		s.address(recipient{p.Terminal, p.Key})
	}
	if !s.derived[which].covers(phaseOf(h.Counter)) && !s.derive(which) {
		return
	}
	start := len(s.buf)
	s.buf = h.AppendTo(s.buf)
	s.buf = s.derived[which].Seal(s.buf, s.nonce.of(h.Counter), records, s.buf[start:])
}

// address selects the key for a terminal, if that has been derived.
func (s *Sealer) address(to recipient) {
	if to != s.last {
		s.last, s.derived[toTerminal] = to, s.recipients[to]
	}
}

// derive makes the key for the present header, and reports whether it could.
func (s *Sealer) derive(which purpose) bool {
	h := &s.header
	terminal := h.Terminal
	if which == toTerminal {
		terminal = s.last.terminal
	}
	base, ok := s.keys.base(which, h.Key, terminal)
	switch {
	case !ok && which == toTerminal:
		return false
	case !ok:
		panic("seal: this process holds no key for the audience that it sends to")
	}
	s.derived[which] = base.senderKey(h.Salt, which, phaseOf(h.Counter))
	if which == toTerminal {
		if len(s.recipients) == maxRecipients {
			clear(s.recipients)
		}
		s.recipients[s.last] = s.derived[which]
	}
	return true
}
