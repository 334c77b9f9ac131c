package contact

import (
	"maps"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A tap cannot overhear unicast, so it asks for copies, and keeps asking.
const (
	listenFor = 3 * time.Second
	// maxTaps bounds the copies that one terminal can have made of its responses.
	maxTaps = 2
)

type taps struct {
	overheardUntil mono.Time // A tap with the data key listens to the group until then.
	byTerminal     map[wire.Terminal][]*sighting
}

// onListen takes a request for copies from a terminal's tap or, if s is nil, from
// one with the data key.
func (m *Machine) onListen(now mono.Time, s *sighting) {
	if s == nil {
		m.overheardUntil = now.Add(listenFor)
		return
	}
	c := &s.Value
	c.listensUntil = now.Add(listenFor)
	if m.byTerminal == nil {
		m.byTerminal = map[wire.Terminal][]*sighting{}
	}
	if list := m.byTerminal[c.terminal]; !slices.Contains(list, s) {
		m.byTerminal[c.terminal] = append(list[max(0, len(list)-maxTaps+1):], s)
	}
}

func (m *Machine) copyToTaps(now mono.Time, of *contact, records []byte) {
	for _, s := range m.byTerminal[of.terminal] {
		if tap := &s.Value; tap != of && now < tap.listensUntil {
			m.env.Out.AddPacket(toTerminal(tap.address), tap.delivery(now, s.Heard), records)
		}
	}
}

func (m *Machine) sweepTaps(now mono.Time) {
	maps.DeleteFunc(m.byTerminal, func(_ wire.Terminal, list []*sighting) bool {
		return !slices.ContainsFunc(list, func(s *sighting) bool { return now < s.Value.listensUntil })
	})
}
