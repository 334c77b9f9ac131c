package wire

import "encoding/binary"

// A Command is an operator's question or command. The Challenge record that a
// member sends back, while Echo is not one of its own, has the same form.
type Command struct {
	ID     uint64 // It is the same in every retry, so that a command runs once.
	Member []byte
	Echo   Challenge
	Body   []byte
}

// MaxCommand bounds the body of a Command.
const MaxCommand = MaxRecord - 8 - (1 + MaxName) - 8 - 2

// AppendTo encodes c.
func (c *Command) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, c.ID), c.Member)
	return AppendBytes(c.Echo.AppendTo(b), c.Body)
}

// Decode reads a command or a challenge.
func (c *Command) Decode(body []byte) bool {
	r := Read(body)
	*c = Command{ID: r.Uint64(), Member: r.Bytes(MaxName), Echo: Challenge(r.Uint64()), Body: r.Bytes(MaxCommand)}
	return r.OK()
}

// MaxParts bounds the records of one reply.
const MaxParts = 128

// A CommandReply is one part of a member's reply to a Command.
type CommandReply struct {
	ID          uint64
	Member      []byte
	Part, Parts int
	Body        []byte
}

// MaxPart bounds the body of a CommandReply.
const MaxPart = MaxCommand

// AppendTo encodes c.
func (c *CommandReply) AppendTo(b []byte) []byte {
	b = AppendBytes(binary.BigEndian.AppendUint64(b, c.ID), c.Member)
	return AppendBytes(AppendUvarint(AppendUvarint(b, c.Part), c.Parts), c.Body)
}

// Decode reads one part of a reply.
func (c *CommandReply) Decode(body []byte) bool {
	r := Read(body)
	*c = CommandReply{ID: r.Uint64(), Member: r.Bytes(MaxName), Part: r.UpTo(MaxParts), Parts: r.UpTo(MaxParts), Body: r.Bytes(MaxPart)}
	return r.OK() && c.Part < c.Parts
}
