package member

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxAsks bounds the asks remembered; more are ignored until some expire.
	maxAsks = 4096
	// MaxAnswer is the longest answer that can be sent.
	MaxAnswer = wire.MaxParts * wire.MaxPart
)

// An Ask is an operator's question or command, passed on exactly once.
type Ask struct {
	Body []byte

	id     uint64
	from   wire.Address
	answer []byte
	beat   uint64 // When it was last asked.
}

type desk struct {
	// Asks is for the driver to drain, and to Answer now or later.
	Asks container.FIFO[*Ask]

	known container.Table[uint64, Ask]
}

func (m *Member) onAsk(d *wire.Datagram, body []byte) {
	var a wire.Ask
	if !a.Decode(body) || string(a.Member) != m.Name {
		return
	}
	from := d.Sender.Address()
	if _, ours := m.Age(a.Echo); !ours {
		m.Send(wire.Route{Audience: wire.Control, To: from}, wire.KindChallenge,
			&wire.Ask{ID: a.ID, Member: []byte(m.Name), Echo: m.Challenge()})
		return
	}
	ask := m.known.Get(a.ID)
	switch {
	case ask != nil:
		ask.beat = m.beats
		m.sendAnswer(ask)
	case m.known.Len() < maxAsks:
		ask = &Ask{Body: slices.Clone(a.Body), id: a.ID, from: from, beat: m.beats}
		m.known.Add(a.ID, ask)
		m.Asks.Push(ask)
	}
}

// Answer replies to an ask with 1 to MaxAnswer bytes, which it keeps.
func (m *Member) Answer(ask *Ask, answer []byte) {
	ask.answer = answer
	m.sendAnswer(ask)
}

func (m *Member) sendAnswer(ask *Ask) {
	a := wire.Answer{ID: ask.id, Member: []byte(m.Name), Parts: (len(ask.answer) + wire.MaxPart - 1) / wire.MaxPart}
	for a.Body = range slices.Chunk(ask.answer, wire.MaxPart) {
		m.Send(wire.Route{Audience: wire.Control, To: ask.from}, wire.KindAnswer, &a)
		a.Part++
	}
}

// expireAsks forgets an ask once no repeat that is on its way could be fresh.
func (m *Member) expireAsks() {
	for ask := range m.known.All() {
		if m.beats-ask.beat > 2*freshBeats {
			m.known.Remove(ask.id)
		}
	}
}
