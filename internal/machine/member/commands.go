package member

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxCommands bounds the commands remembered; more are ignored until some expire.
	maxCommands = 4096
	// MaxReply is the longest reply that can be sent.
	MaxReply = wire.MaxParts * wire.MaxPart
)

// A Command is an operator's question or command, passed on exactly once.
type Command struct {
	Body []byte

	id    uint64
	from  wire.Address
	reply []byte
	beat  uint64 // It last arrived in this beat.
}

type commands struct {
	// Commands is for the driver to drain, and to Reply to now or later.
	Commands container.FIFO[*Command]

	known container.Table[uint64, Command]
}

func (m *Member) onCommand(d *wire.Datagram, body []byte) {
	var record wire.Command
	if !record.Decode(body) || string(record.Member) != m.Name {
		return
	}
	from := d.Sender.Address()
	if _, ours := m.Age(record.Echo); !ours {
		m.Send(wire.Route{Audience: wire.Control, To: from}, wire.KindChallenge,
			&wire.Command{ID: record.ID, Member: []byte(m.Name), Echo: m.Challenge()})
		return
	}
	command := m.known.Get(record.ID)
	switch {
	case command != nil:
		command.beat = m.beats
		m.sendReply(command)
	case m.known.Len() < maxCommands:
		command = &Command{Body: slices.Clone(record.Body), id: record.ID, from: from, beat: m.beats}
		m.known.Add(record.ID, command)
		m.Commands.Push(command)
	}
}

// Reply answers a command with 1 to MaxReply bytes, which it keeps.
func (m *Member) Reply(command *Command, reply []byte) {
	command.reply = reply
	m.sendReply(command)
}

func (m *Member) sendReply(command *Command) {
	part := wire.CommandReply{ID: command.id, Member: []byte(m.Name), Parts: (len(command.reply) + wire.MaxPart - 1) / wire.MaxPart}
	for body := range slices.Chunk(command.reply, wire.MaxPart) {
		part.Body = body
		m.Send(wire.Route{Audience: wire.Control, To: command.from}, wire.KindCommandReply, &part)
		part.Part++
	}
}

// expireCommands forgets a command once no repeat that is on its way could be fresh.
func (m *Member) expireCommands() {
	for command := range m.known.All() {
		if m.beats-command.beat > 2*freshBeats {
			m.known.Remove(command.id)
		}
	}
}
