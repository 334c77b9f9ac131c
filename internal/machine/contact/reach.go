package contact

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/pathmtu"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A node that hears a terminal may still be unable to answer it, and a backup would
// find that out only once it had taken over. So each node wants an echo now and then.
const (
	echoEvery = checkEvery // While the checks of unicast are echoed, no other is needed.
	askAgain  = 100 * time.Millisecond
	deafAfter = 900 * time.Millisecond
	// presentFor is longer than an idle terminal's silence.
	presentFor = 2500 * time.Millisecond
	maxDeaf    = 16
)

// reach is what a node knows of whether a terminal hears it, by any way.
type reach struct {
	expected bool // It is a real terminal: `tap` and `doctor` echo nothing.
	echoedAt mono.Time
	askAt    mono.Time
	asked    int // So many checks have gone out since the last echo.
}

// ownChallenge tells this node's echoes from another's. It is even, and those for unicast are odd.
func (m *Machine) ownChallenge() wire.Challenge { return wire.Challenge(m.env.Self.Address())<<2 | 2 }

func (m *Machine) onEcho(now mono.Time, c *contact, body []byte) {
	r := wire.Read(body)
	if echo := wire.Challenge(r.Uint64()); echo == m.ownChallenge() || echo == c.challenge {
		c.echoedAt, c.askAt, c.asked = now, now.Add(echoEvery), 0
	}
}

// askForEcho is called for each datagram from a terminal, so one that is gone is not asked.
func (m *Machine) askForEcho(now mono.Time, s *sighting) {
	c := &s.Value
	if !c.expected {
		c.echoedAt, c.askAt = now, now.Add(echoEvery)
	}
	if now >= c.askAt {
		c.askAt = now.Add(askAgain)
		if c.deaf(now) {
			c.askAt = now.Add(echoEvery)
		}
		m.unechoed.Push(s)
	}
}

func (m *Machine) sendEchoRequests(now mono.Time) {
	for m.unechoed.Len() > 0 {
		s := m.unechoed.Pop()
		if c := &s.Value; now.Sub(c.echoedAt) >= echoEvery {
			c.asked++
			m.sendCheck(c, c.delivery(now, s.Heard), m.ownChallenge())
		}
	}
}

func (r *reach) deaf(now mono.Time) bool { return r.asked > 1 && now.Sub(r.echoedAt) > deafAfter }

// DeafTerminals names the first few terminals that this node hears, and that do not hear it.
func (m *Machine) DeafTerminals(now mono.Time) (names []string) {
	for s := range m.contacts.All() {
		if s.Value.deaf(now) && now.Sub(s.Heard) < presentFor {
			names = append(names, s.Value.terminal.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxDeaf)]
}

// Terminals yields each terminal's process that has been heard lately.
func (m *Machine) Terminals(now mono.Time, yield func(pathmtu.Peer) bool) {
	for s := range m.contacts.All() {
		c, silent := &s.Value, now.Sub(s.Heard) > presentFor
		if c.expected && !yield(pathmtu.Peer{Route: toTerminal(c.address), Party: wire.PartyTerminal, Name: c.terminal.Name, Silent: silent}) {
			return
		}
	}
}
