package quorum

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The log's time is what a replica's timers and deadlines go by. It is the primary's clock,
// unless the last primary's was ahead: then it goes on from that, so that nothing is late.
// A new leader that never heard the last cannot know that. It names its clock afresh, and
// deadlines that were given in the old one count as passed.

// longestKeptLead is the most that a node believes the log's time to be ahead after a restart.
// More means that some host's clock was wrong, and it may be this one's, which has since been set.
const longestKeptLead = time.Second

// A logClock is what a node knows of a primary's time. It is stored, to outlast a restart of every node.
type logClock struct {
	term  uint64 // It was that term's primary.
	id    wire.ClockID
	ahead time.Duration // Its time is at least so far ahead of this host's clock.
}

// restart forgets a time that may no longer be reckoned from this host's clock.
func (c *logClock) restart() {
	if c.ahead > longestKeptLead {
		*c = logClock{}
	}
}

func (c *logClock) appendTo(b []byte) []byte {
	return wire.AppendUvarint(wire.AppendUvarint(wire.AppendUvarint(b, c.term), c.id), c.ahead)
}

func readLogClock(r *wire.Reader) logClock {
	return logClock{r.Uvarint(), wire.ClockID(r.Uvarint()), time.Duration(r.Uvarint())}
}

// logTime returns the time that this node would put in the log.
func (m *Machine) logTime() time.Time { return m.wall().Add(m.log.hard.clock.ahead) }

// ownClock returns logTime as the clock by which deadlines are judged.
func (m *Machine) ownClock() clock.Estimate { return m.clockBehindBy(0) }

// shownClock is the one that terminals reckon from. It is a little behind, since the next
// primary will be behind this one by the time that a heartbeat takes.
func (m *Machine) shownClock() clock.Estimate {
	var slowest time.Duration
	for p := range m.peers.All() {
		slowest = max(slowest, p.channel.RoundTrip())
	}
	beat := m.Config.Failover.Beat
	// A new leader may have timed no round trip yet, and terminals keep the highest reading.
	if slowest == 0 && m.peers.Len() > 0 {
		slowest = beat
	}
	return m.clockBehindBy(beat/10 + min(slowest, beat))
}

func (m *Machine) clockBehindBy(d time.Duration) clock.Estimate {
	return clock.Own(m.log.hard.clock.id, m.logTime().Add(-time.Duration(m.now)-d))
}

// followClock takes a primary's heartbeat. Within a term, the one that was delayed least counts.
func (m *Machine) followClock(primary *heartbeat) {
	c := &m.log.hard.clock
	ahead := max(time.Unix(0, primary.replica.time).Sub(m.wall()), 0)
	switch {
	case primary.term == c.term:
		c.ahead = max(c.ahead, ahead)
	case primary.term > c.term:
		*c = logClock{primary.term, primary.replica.clock, ahead}
		m.log.saveHard()
	}
}

// takeClock is for a new leader, whose log has had the given time.
func (m *Machine) takeClock(last time.Time) {
	c, terms := &m.log.hard.clock, m.state.terms
	if n := len(terms); n > 1 && terms[n-2].Term != c.term {
		c.id = wire.ClockID(m.Rand.Uint32() | 1)
	}
	c.term = m.log.hard.term
	if last.After(m.logTime()) {
		c.ahead = last.Sub(m.wall())
	}
	m.log.saveHard()
}
