package sim

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A hostile terminal holds only its own key. It is given more than it could learn:
// every datagram on the network, and the plaintext of the records in them. It has
// no streams, so every other check of the run holds as if it were not there.
type hostile struct {
	*host
	key     seal.TerminalKey
	known   []knownRecord
	sealers map[disguise]*seal.Sealer
	openers map[disguise]*seal.Opener
}

type knownRecord struct {
	header wire.Header
	kind   wire.Kind
	body   []byte
}

// A disguise is the name and the salt that the hostile terminal uses its key with.
type disguise struct {
	terminal wire.Terminal
	salt     wire.Salt
}

func newHostile(w *world) *hostile {
	h := &hostile{sealers: map[disguise]*seal.Sealer{}, openers: map[disguise]*seal.Opener{}}
	h.host = w.addHost("mallory", h, wire.Responses)
	h.terminal = wire.NewTerminal(h.name, 1)
	h.key = h.keys().Terminal
	return h
}

func (h *hostile) boot(machine.Env, mono.Time) { h.after(0, h.strike) }
func (*hostile) halt(bool)                     {}
func (*hostile) audit(*queues.Audit)           {}
func (*hostile) Advance(mono.Time) mono.Time   { return mono.Never }

// Receive has nothing to do, since eavesdrop has seen the datagram already.
func (*hostile) Receive(mono.Time, *wire.Datagram) {}

// learn keeps some of the records that others have opened.
func (h *hostile) learn(d *wire.Datagram) {
	if h == nil || d.Audience == wire.Control || d.Terminal == h.terminal || !h.w.chance(0.2) {
		return
	}
	records := d.Records
	if kind, body, ok := records.Next(); ok {
		h.known = append(h.known[max(0, len(h.known)-15):], knownRecord{d.Header, kind, bytes.Clone(body)})
	}
}

func (h *hostile) keysAs(d disguise) seal.Keys {
	return seal.Keys{Terminal: seal.TerminalKey{Terminal: d.terminal, Key: h.key.Key, From: h.key.From}}
}

// disguises returns the ways to pass for a terminal's present process.
func (h *hostile) disguises(victim *host) []disguise {
	return []disguise{{victim.terminal, victim.salt}, {h.terminal, victim.salt}, {victim.terminal, h.salt}, {h.terminal, h.salt}}
}

// eavesdrop tries to open a datagram between others. Whatever a node seals for the
// hostile terminal itself must be about no stream, as it has none.
func (h *hostile) eavesdrop(d *datagram) {
	if h == nil || d.from == h.host || d.audience == wire.Control || !h.w.chance(0.05) {
		return
	}
	for _, as := range h.disguises(pick(h.w, h.w.terminals...).host) {
		if h.openers[as] == nil {
			h.openers[as] = seal.NewOpener(h.w.cfg.Cluster, as.salt, h.keysAs(as))
			h.openers[as].Overhear = [wire.Audiences]bool{true, true, true, true, true}
		}
		var opened wire.Datagram
		if h.openers[as].Open(h.w.now, bytes.Clone(d.data), &opened) != seal.Opened {
			continue
		}
		for kind, body, ok := opened.Records.Next(); ok; kind, body, ok = opened.Records.Next() {
			if as.terminal != h.terminal || namesAStream(kind, body) {
				h.w.fail("a hostile terminal opened a record of kind %d from %s", kind, d.from.name)
			}
		}
	}
}

func namesAStream(kind wire.Kind, body []byte) bool {
	var f wire.Frame
	if kind == wire.KindFrame {
		return f.Decode(body) && f.Next(new(wire.Segment))
	}
	return kind == wire.KindOpened || kind == wire.KindRefused || kind == wire.KindRollCall
}

// strike sends one forged record to everybody who hears some audience.
func (h *hostile) strike() {
	w := h.w
	h.after(w.upTo(6*time.Millisecond), h.strike)
	if len(h.known) == 0 {
		return
	}
	r := pick(w, h.known...)
	as := pick(w, h.disguises(pick(w, w.terminals...).host)...)
	route := wire.Route{
		Audience: pick(w, r.header.Audience, wire.Requests, wire.Requests, wire.Audience(1+w.rand.IntN(wire.Audiences-1))),
		To:       pick(w, wire.Everyone, r.header.To, pick(w, w.hosts...).self.Address()),
	}
	if h.sealers[as] == nil {
		h.sealers[as] = seal.NewSealer(w.cfg.Cluster, as.salt, h.keysAs(as))
	}
	kind, body := h.forge(r)
	if len(body) > h.out.Room()-wire.MaxName {
		return
	}
	out := wire.NewOutbox(h.out.Room())
	out.Add(route, kind, body)
	w.mark("hostile datagram")
	w.network.spread(&datagram{h.host, route.Audience, bytes.Clone(h.sealers[as].Seal(out)[0].Data), ^uint32(0)})
}

// forge makes a record that would do harm if it were believed.
func (h *hostile) forge(r knownRecord) (wire.Kind, []byte) {
	const high = 1 << 30
	w := h.w
	var frame wire.Frame
	var seg wire.Segment
	if r.kind != wire.KindFrame || !frame.Decode(r.body) || !frame.Next(&seg) || w.chance(0.2) {
		switch w.rand.IntN(6) {
		case 0:
			return wire.KindBeacon, (&wire.Beacon{Epoch: high}).AppendTo(nil)
		case 1:
			return wire.KindProbeReply, (&wire.ProbeReply{Highest: high}).AppendTo(nil)
		case 2:
			return wire.KindRoster, wire.Roster{netip.MustParseAddrPort("10.9.9.9:9")}.AppendTo(nil)
		case 3:
			return wire.KindPresence, (&wire.Presence{Party: pick(w, wire.PartyUpstream, wire.PartyTerminal), Name: "nobody", Version: version}).AppendTo(nil)
		case 4:
			return pick(w, wire.KindRevoked, wire.KindListen, wire.KindDiscover, wire.Kind(1+w.rand.IntN(63))), r.body
		}
		return r.kind, r.body
	}
	if w.chance(0.4) {
		notice := wire.Notice{StreamHeader: seg.StreamHeader, Epoch: seg.Epoch, Return: r.header.Sender.Address()}
		return pick(w, wire.KindOpen, wire.KindOpened, wire.KindClose, wire.KindRefused), notice.AppendTo(nil)
	}
	// The item reads as a request to run, and as a reply.
	seg.Shape, seg.First = wire.ItemRun, max(seg.First, seg.Acked.Outcomes)+wire.Seq(w.rand.IntN(4))
	seg.Data = wire.AppendItem(nil, []byte("\x00forged"))
	frame.Epoch, frame.Serial = pick(w, frame.Epoch, high), frame.Serial+wire.Serial(w.rand.IntN(4))
	return wire.KindFrame, frame.AppendWith(nil, seg)
}
