package seal

import (
	"bytes"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Verdict is what became of a datagram.
type Verdict int

// All verdicts but the first two are faults.
const (
	Opened       Verdict = iota
	ForAnother           // It is addressed to another process, or is our own, looped back.
	Junk                 // It is too short, or of an unknown version or audience.
	OtherCluster         // Another cluster uses the same group.
	UnknownKey           // It is sealed with a key that we do not hold.
	Forged               // It was altered or cut short on the way.
	Replayed             // It was seen before, or is too old to tell.
	OtherVersion         // It is of this cluster, but of another version of the wire.
	Forbidden            // Its sender had no right to send it.
	Throttled            // Its source has sent too much under keys that had to be derived.

	Verdicts = iota
)

func (v Verdict) String() string {
	return [Verdicts]string{"opened", "for_another", "junk", "other_cluster", "unknown_key", "forged", "replayed",
		"other_version", "forbidden", "throttled"}[v]
}

// forgetAfter is how long the keys and the window of a silent terminal are kept.
const forgetAfter = time.Minute

// A peerID is all of a header that its key is derived from, but for the phase.
type peerID struct {
	salt     wire.Salt
	key      KeyID
	purpose  purpose
	terminal [wire.MaxTerminal]byte // It is encoded as in the header.
}

type peer struct {
	sender   wire.Sender
	terminal wire.Terminal
	// Two phases are kept, an even and an odd one, since datagrams overtake each other.
	derived [2]senderKey
	seen    window
}

// An Opener checks and decrypts what one process receives.
type Opener struct {
	// Overhear opens the datagrams for this audience that our keys allow, whoever
	// they are addressed to. Those sealed for a terminal are opened by it alone.
	Overhear [wire.Audiences]bool

	cluster uint32
	salt    wire.Salt
	self    wire.Address
	name    []byte // It is that in our issued key, if we have one, as a header has it.
	keys    heldKeys

	peers    container.Recent[wire.Terminal, peerID, peer]
	forgetAt mono.Time
	budget   budget
	filter   wire.Filter
	answered bool // A node has sealed something for us since the last datagram for everyone.
	nonce    nonce
}

// NewOpener returns an opener for the process with this salt.
func NewOpener(cluster uint32, salt wire.Salt, keys Keys) *Opener {
	o := &Opener{cluster: cluster, salt: salt, self: keys.Self(salt).Address()}
	if keys.Terminal.Issued() {
		o.name = keys.Terminal.AppendTo(nil)
	}
	o.SetKeys(keys)
	return o
}

// SetKeys replaces the keys with others for the same party.
func (o *Opener) SetKeys(keys Keys) { o.keys = keys.held() }

// Open decrypts a datagram in place. The caller sets d.Source. Open sets the
// header's clear fields unless the verdict is Junk, and all of d if it is Opened or
// Replayed. The records of a replayed datagram are empty.
func (o *Opener) Open(now mono.Time, datagram []byte, d *wire.Datagram) Verdict {
	size := d.Decode(datagram)
	if size == 0 {
		return Junk
	}
	if verdict := o.checkHeader(&d.Header, datagram[wire.HeaderSize:size]); verdict != Opened {
		return verdict
	}
	p, verdict := o.decrypt(now, datagram[:size], datagram[size:], d)
	if verdict != Opened {
		return verdict
	}
	d.Sender, d.Terminal = p.sender, p.terminal
	o.answered = o.answered || d.Role == wire.ToTerminal
	if !p.seen.admit(d.Counter) {
		d.Records = nil
		return Replayed
	}
	if !o.filter.Permit(d) && len(d.Records) == 0 {
		return Forbidden
	}
	return Opened
}

// checkHeader judges a datagram by its clear header. Opened means that it is worth decrypting.
func (o *Opener) checkHeader(h *wire.Header, terminal []byte) Verdict {
	overhears := h.Audience < wire.Audiences && o.Overhear[h.Audience]
	switch {
	case h.Version != wire.Version && h.Cluster == o.cluster:
		return OtherVersion
	case h.Version != wire.Version || h.Audience >= wire.Audiences || h.Role >= wire.Roles:
		return Junk
	case h.Cluster != o.cluster:
		return OtherCluster
	case !h.Role.Reaches(h.Audience):
		return Forbidden
	case h.Salt == o.salt:
		return ForAnother
	case h.Role == wire.ToTerminal:
		if h.To != o.self || !o.keys.isTerminal() {
			return ForAnother
		}
	case h.To != wire.Everyone && h.To != o.self && !overhears:
		return ForAnother
	case o.keys.isTerminal() && h.Audience != wire.Control && (h.Role == wire.Trusted || !overhears):
		return o.checkGroup(h)
	case o.name != nil && h.Role == wire.FromTerminal && !bytes.Equal(terminal, o.name):
		return ForAnother // A tap with an issued key hears the other terminals too.
	}
	if !o.keys.has(purposeOf(h.Role, h.Audience), h.Key) {
		return UnknownKey
	}
	return Opened
}

// checkGroup judges what a terminal hears besides its own datagrams. It opens none
// of that, but if it gets nothing else, the key's id tells it why.
func (o *Opener) checkGroup(h *wire.Header) Verdict {
	if h.To != wire.Everyone || h.Audience != wire.Responses {
		return ForAnother
	}
	answered := o.answered
	o.answered = false
	if answered || o.keys.has(toTerminal, h.Key) {
		return ForAnother
	}
	return UnknownKey
}

// decrypt sets d.Records, and returns the sender's state. Only a genuine datagram
// adds a sender, so that forgeries take no memory.
func (o *Opener) decrypt(now mono.Time, header, sealed []byte, d *wire.Datagram) (*peer, Verdict) {
	id := peerID{salt: d.Salt, key: d.Key, purpose: purposeOf(d.Role, d.Audience)}
	copy(id.terminal[:], header[wire.HeaderSize:])
	known, phase := o.peers.Get(id), phaseOf(d.Counter)
	var terminal wire.Terminal
	var key senderKey
	if known != nil {
		terminal, key = known.Value.terminal, known.Value.derived[phase%2]
	}
	if !key.covers(phase) {
		// A known sender's next phase is derived once, and kept even for a forgery.
		// So it needs no budget, which others could have used up.
		next := known != nil && phase == phaseOf(known.Value.seen.top)+1
		if !next && !o.budget.spend(now, d.Source.Addr()) {
			return nil, Throttled
		}
		if known == nil && d.Role == wire.FromTerminal {
			terminal = wire.DecodeTerminal(header[wire.HeaderSize:])
		}
		base, ok := o.keys.base(id.purpose, id.key, terminal)
		if !ok {
			return nil, UnknownKey
		}
		key = base.senderKey(id.salt, id.purpose, phase)
		if next {
			known.Value.derived[phase%2] = key
		}
	}
	records, err := key.Open(sealed[:0], o.nonce.of(d.Counter), sealed, header)
	if err != nil {
		return nil, Forged
	}
	if known == nil {
		o.forgetSilent(now)
		group, limit := terminal.Group()
		known = o.peers.Add(now, group, id, limit)
		known.Value.sender, known.Value.terminal = id.salt.Sender(terminal), terminal
	}
	known.Heard, known.Value.derived[phase%2], d.Records = now, key, records
	return &known.Value, Opened
}

func (o *Opener) forgetSilent(now mono.Time) {
	if now < o.forgetAt {
		return
	}
	o.forgetAt = now.Add(forgetAfter)
	for p := range o.peers.All() {
		if p.Value.terminal.Issued() && now.Sub(p.Heard) > forgetAfter {
			o.peers.Remove(p)
		}
	}
}
