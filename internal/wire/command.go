package wire

import "encoding/binary"

// An Command is an operator's question or command. The Challenge record that a
// member sends back, while Echo is not one of its own, has the same form.
type Command struct {
	ID     uint64 // The same in every retry, so that a command runs once.
	Member []byte
	Echo   Challenge
	Body   []byte
}

// MaxCommand bounds the body of an Ask.
const MaxCommand = MaxRecord - 8 - (1 + MaxName) - 8 - 2

// AppendTo encodes a.
func (a *Command) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, a.ID), a.Member)
	return AppendBytes(a.Echo.AppendTo(b), a.Body)
}

// Decode reads an ask or a challenge.
func (a *Command) Decode(body []byte) bool {
	r := Read(body)
	*a = Command{ID: r.Uint64(), Member: r.Bytes(MaxName), Echo: Challenge(r.Uint64()), Body: r.Bytes(MaxCommand)}
	return r.OK()
}

// MaxParts bounds the records of one answer.
const MaxParts = 128

// An CommandReply is one part of a member's reply to an Ask.
type CommandReply struct {
	ID          uint64
	Member      []byte
	Part, Parts int
	Body        []byte
}

// MaxPart bounds the body of an Answer.
const MaxPart = MaxCommand

// AppendTo encodes a.
func (a *CommandReply) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, a.ID), a.Member)
	return AppendBytes(AppendUvarint(AppendUvarint(b, a.Part), a.Parts), a.Body)
}

// Decode reads an answer.
func (a *CommandReply) Decode(body []byte) bool {
	r := Read(body)
	*a = CommandReply{ID: r.Uint64(), Member: r.Bytes(MaxName), Part: r.UpTo(MaxParts), Parts: r.UpTo(MaxParts), Body: r.Bytes(MaxPart)}
	return r.OK() && a.Part < a.Parts
}
