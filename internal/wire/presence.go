package wire

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"
)

// These kinds serve diagnosis alone. They travel under either key.
const (
	KindPing     Kind = 28
	KindPresence Kind = 29
	KindTrace    Kind = 30 // It asks the upstream where a request is, in JSON.
	KindTraced   Kind = 31 // The upstream answers with it, in JSON.
)

// A Ping asks the members and the upstream for a Presence.
type Ping struct {
	Full bool // It fills its datagram, and so should the answers.
}

// AppendTo encodes p.
func (p *Ping) AppendTo(b []byte) []byte { return AppendBool(b, p.Full) }

// Decode reads a ping.
func (p *Ping) Decode(body []byte) bool {
	r := Read(body)
	p.Full = r.Bool()
	return r.OK()
}

// Fill pads a record's body to the size of a whole datagram.
func (o *Outbox) Fill(body []byte) []byte { return append(body, make([]byte, o.Room()-len(body))...) }

// Party is the sort of a process.
type Party uint8

// These are the parties.
const (
	PartyMember Party = iota
	PartyUpstream
	PartyTerminal
)

// Keyring says which keys a process holds. Next or Previous is set during a rotation.
type Keyring struct{ Current, Next, Previous KeyID }

// KeyUsage describes a table of idempotency keys.
type KeyUsage struct {
	Attempts, Bytes int
	Horizon         time.Duration // It has every key that is younger than this.
}

// A Presence says who a process is. It answers a ping, and terminals and the
// upstream also send it unasked, to everyone.
type Presence struct {
	Party   Party
	Name    string
	Version string
	Data    Keyring
	Joined  uint8     // It has a bit for each audience that it listens to.
	Heard   Audience  // The ping came to this audience.
	Full    bool      // It repeats the ping's Full.
	Keys    KeyUsage  // An upstream describes its idempotency keys here.
	AtShare []AtShare // An upstream lists terminals here. Only the first few are sent.
}

// AppendTo encodes p.
func (p *Presence) AppendTo(b []byte) []byte {
	b = AppendBytes(AppendBytes(append(b, byte(p.Party)), p.Name), p.Version[:min(len(p.Version), MaxName)])
	for _, id := range [...]KeyID{p.Data.Current, p.Data.Next, p.Data.Previous} {
		b = binary.BigEndian.AppendUint32(b, uint32(id))
	}
	b = AppendBool(append(b, p.Joined, byte(p.Heard)), p.Full)
	b = AppendUvarint(AppendUvarint(AppendUvarint(b, p.Keys.Attempts), p.Keys.Bytes), p.Keys.Horizon)
	return appendAtShare(b, p.AtShare)
}

// Decode reads a presence.
func (p *Presence) Decode(body []byte) bool {
	r := Read(body)
	*p = Presence{Party: Party(r.Byte()), Name: string(r.Bytes(MaxName)), Version: string(r.Bytes(MaxName)),
		Data:   Keyring{KeyID(r.Uint32()), KeyID(r.Uint32()), KeyID(r.Uint32())},
		Joined: r.Byte(), Heard: Audience(r.Byte()), Full: r.Bool(),
		Keys: KeyUsage{r.UpTo(math.MaxInt), r.UpTo(math.MaxInt), r.Duration()}}
	p.AtShare = readAtShare(&r)
	return r.OK() && p.Heard < Audiences
}

// MarshalText writes the id as String does.
func (id StreamID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads what String writes.
func (id *StreamID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return hex.ErrLength
	}
	_, err := hex.Decode(id[:], text)
	return err
}
