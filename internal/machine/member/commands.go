package member

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxCommands bounds the asks remembered; more are ignored until some expire.
	maxCommands = 4096
	// MaxReply is the longest answer that can be sent.
	MaxReply = wire.MaxParts * wire.MaxPart
)

// An Command is an operator's question or command, passed on exactly once.
type Command struct {
	Body []byte

	id    uint64
	from  wire.Address
	reply []byte
	beat  uint64 // When it was last asked.
}

type commands struct {
	// Commands is for the driver to drain, and to Answer now or later.
	Commands container.FIFO[*Command]

	known container.Table[uint64, Command]
}

func (m *Member) onCommand(d *wire.Datagram, body []byte) {
	var a wire.Command
	if !a.Decode(body) || string(a.Member) != m.Name {
		return
	}
	from := d.Sender.Address()
	if _, ours := m.Age(a.Echo); !ours {
		m.Send(wire.Route{Audience: wire.Control, To: from}, wire.KindChallenge,
			&wire.Command{ID: a.ID, Member: []byte(m.Name), Echo: m.Challenge()})
		return
	}
	command := m.known.Get(a.ID)
	switch {
	case command != nil:
		command.beat = m.beats
		m.sendReply(command)
	case m.known.Len() < maxCommands:
		command = &Command{Body: slices.Clone(a.Body), id: a.ID, from: from, beat: m.beats}
		m.known.Add(a.ID, command)
		m.Commands.Push(command)
	}
}

// Reply replies to an command with 1 to MaxAnswer bytes, which it keeps.
func (m *Member) Reply(command *Command, answer []byte) {
	command.reply = answer
	m.sendReply(command)
}

func (m *Member) sendReply(command *Command) {
	a := wire.CommandReply{ID: command.id, Member: []byte(m.Name), Parts: (len(command.reply) + wire.MaxPart - 1) / wire.MaxPart}
	for a.Body = range slices.Chunk(command.reply, wire.MaxPart) {
		m.Send(wire.Route{Audience: wire.Control, To: command.from}, wire.KindCommandReply, &a)
		a.Part++
	}
}

// expireCommands forgets an command once no repeat that is on its way could be fresh.
func (m *Member) expireCommands() {
	for command := range m.known.All() {
		if m.beats-command.beat > 2*freshBeats {
			m.known.Remove(command.id)
		}
	}
}
