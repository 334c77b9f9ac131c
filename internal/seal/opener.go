package seal

import (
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

	Verdicts = iota
)

func (v Verdict) String() string {
	return [Verdicts]string{"opened", "for_another", "junk", "other_cluster", "unknown_key", "forged", "replayed"}[v]
}

// generation bounds the senders remembered: between this many and twice that.
const generation = 4096

type peerID struct {
	sender wire.Sender
	key    KeyID
	ring   int
}

type peer struct {
	id peerID
	// Two phases are kept, an even and an odd one, since datagrams overtake each other.
	derived [2]senderKey
	seen    window
}

// An Opener checks and decrypts what one process receives.
type Opener struct {
	// Overhear opens datagrams for this audience whoever they are addressed to.
	Overhear [wire.Audiences]bool

	cluster uint32
	self    wire.Sender
	keys    [rings]map[KeyID]Key
	// Senders move to young when heard, and old is dropped when young is full.
	young, old map[peerID]*peer
	last       *peer
	nonce      nonce
}

// NewOpener returns an opener for the process self.
func NewOpener(cluster uint32, self wire.Sender, keys Keys) *Opener {
	o := &Opener{cluster: cluster, self: self, young: map[peerID]*peer{}}
	o.SetKeys(keys)
	return o
}

// SetKeys replaces the keys.
func (o *Opener) SetKeys(keys Keys) {
	for i, ring := range keys.rings() {
		o.keys[i] = map[KeyID]Key{}
		for _, k := range ring.all() {
			o.keys[i][k.ID()] = k
		}
	}
	o.last = nil
}

// Open decrypts a datagram in place. It sets d.Header unless the verdict is
// Junk, and d.Records if it is Opened. If it is Replayed they are empty.
func (o *Opener) Open(datagram []byte, d *wire.Datagram) Verdict {
	h := &d.Header
	switch {
	case !h.Decode(datagram) || h.Version != wire.Version || h.Audience >= wire.Audiences:
		return Junk
	case h.Cluster != o.cluster:
		return OtherCluster
	case h.Sender == o.self, h.To != wire.Everyone && h.To != o.self.Address() && !o.Overhear[h.Audience]:
		return ForAnother
	}
	p := o.last
	if id := (peerID{h.Sender, h.Key, ringOf(h.Audience)}); p == nil || p.id != id {
		p = o.find(id)
		if p == nil {
			return UnknownKey
		}
	}
	phase := phaseOf(h.Counter)
	key := p.derived[phase%2]
	if !key.covers(phase) {
		key = o.keys[p.id.ring][p.id.key].senderKey(h.Sender, p.id.ring, phase)
	}
	sealed := datagram[wire.HeaderSize:]
	records, err := key.Open(sealed[:0], o.nonce.of(h.Counter), sealed, datagram[:wire.HeaderSize])
	if err != nil {
		return Forged
	}
	// Only a genuine datagram may change what is remembered.
	p.derived[phase%2] = key
	if p != o.last {
		o.remember(p)
	}
	if !p.seen.admit(h.Counter) {
		d.Records = nil
		return Replayed
	}
	d.Records = records
	return Opened
}

// find returns the sender's state, or new state that is not yet remembered.
func (o *Opener) find(id peerID) *peer {
	if _, ok := o.keys[id.ring][id.key]; !ok {
		return nil
	}
	if p := o.young[id]; p != nil {
		return p
	}
	if p := o.old[id]; p != nil {
		return p
	}
	return &peer{id: id}
}

func (o *Opener) remember(p *peer) {
	o.last = p
	if o.young[p.id] != nil {
		return
	}
	if len(o.young) == generation {
		o.young, o.old = map[peerID]*peer{}, o.young
	}
	o.young[p.id] = p
}

// A window remembers which of a sender's recent counters have been seen.
type window struct {
	top  uint64
	bits [32]uint64 // The words form a ring, and each covers 64 counters.
}

func (w *window) admit(counter uint64) bool {
	const words = uint64(len(w.bits))
	word, top := counter/64, w.top/64
	if word+words <= top {
		return false
	}
	if counter > w.top {
		for i := range min(word-top, words) {
			w.bits[(top+1+i)%words] = 0
		}
		w.top = counter
	}
	bits, bit := &w.bits[word%words], uint64(1)<<(counter%64)
	fresh := *bits&bit == 0
	*bits |= bit
	return fresh
}
