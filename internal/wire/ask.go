package wire

import "encoding/binary"

// An Ask is an operator's question or command. The Challenge record that a
// member sends back, while Echo is not one of its own, has the same form.
type Ask struct {
	ID     uint64 // The same in every retry, so that a command runs once.
	Member []byte
	Echo   Challenge
	Body   []byte
}

// MaxAsk bounds the body of an Ask.
const MaxAsk = MaxRecord - 8 - (1 + MaxName) - 8 - 2

// AppendTo encodes a.
func (a *Ask) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, a.ID), a.Member)
	return AppendBytes(a.Echo.AppendTo(b), a.Body)
}

// Decode reads an ask or a challenge.
func (a *Ask) Decode(body []byte) bool {
	r := Read(body)
	*a = Ask{ID: r.Uint64(), Member: r.Bytes(MaxName), Echo: Challenge(r.Uint64()), Body: r.Bytes(MaxAsk)}
	return r.OK()
}

// MaxParts bounds the records of one answer.
const MaxParts = 128

// An Answer is one part of a member's reply to an Ask.
type Answer struct {
	ID          uint64
	Member      []byte
	Part, Parts int
	Body        []byte
}

// MaxPart bounds the body of an Answer.
const MaxPart = MaxAsk

// AppendTo encodes a.
func (a *Answer) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, a.ID), a.Member)
	return AppendBytes(AppendUvarint(AppendUvarint(b, a.Part), a.Parts), a.Body)
}

// Decode reads an answer.
func (a *Answer) Decode(body []byte) bool {
	r := Read(body)
	*a = Answer{ID: r.Uint64(), Member: r.Bytes(MaxName), Part: r.UpTo(MaxParts), Parts: r.UpTo(MaxParts), Body: r.Bytes(MaxPart)}
	return r.OK() && a.Part < a.Parts
}
