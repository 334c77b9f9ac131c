package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// Applied returns the last entry that the node has acted on.
func (m *Machine) Applied() (index, term uint64) { return m.applied, m.log.term(m.applied) }

// Counts returns the node's totals.
func (m *Machine) Counts() Counts {
	c := m.counts
	if m.Primary() {
		c.Upstream.Add(m.leader.uplink.Stats())
	}
	return c
}

// Status fills in what the machine knows of the node's status.
func (m *Machine) Status(s *report.Member) {
	l, st := &m.log, &m.state
	q := &report.Quorum{ID: l.hard.id, Standing: m.Standing(), Applied: m.applied, Members: []report.RosterEntry{},
		BacklogBytes: st.backlog, Full: st.backlog >= m.Config.Quorum.BacklogBytes, LogBytes: l.weightAfter(l.base.index)}
	q.Incarnation = st.incarnation
	q.Removed = slices.Clone(st.removed)
	q.DeadLetters, q.DeadLetterLimit = st.letters.Len(), m.maxLetters
	for _, e := range st.roster {
		q.Members = append(q.Members, report.RosterEntry{Name: e.name, Address: e.address, ID: e.id, Standing: e.standing()})
	}
	q.Backlog, q.Stray = st.waiting(), m.describeStray()
	s.Role, s.Epoch = m.Role(), l.hard.term
	s.Node = &report.Node{Pending: q.Backlog, Drained: m.drained, Standby: m.Standby(), Handicaps: m.handicaps(), Streams: st.streams.Len(),
		QueuedBytes: m.Relay.Counts().Bytes, Quorum: q}
	m.upstream.Describe(s.Node)
	m.backend.describe(s)
	if cause := m.lostState(); cause != "" {
		s.LostState = append(s.LostState, cause)
	}
	if m.Primary() {
		m.leader.describe(s.Node)
	}
}

// describe gives the three queues. All that has not been sent is pending, accepted or not.
func (l *leader) describe(n *report.Node) {
	var sum wire.Depths
	for stream := range l.m.state.streams.All() {
		s := stream.led
		c := queues.Cursors{Acked: s.acked.Outcomes, Confirmed: later(s.acked, s.answered()).Outcomes}
		c.Sent = s.given
		if s.linked() {
			c.Sent = s.end.Sent()
		}
		c.Received = max(s.proposed, c.Sent, c.Confirmed)
		c.AddTo(&sum)
		if crashes := s.crashCount(); crashes >= blameAfter && (n.Quorum.Suspect == nil || crashes > n.Quorum.Suspect.Crashes) {
			n.Quorum.Suspect = new(s.describe())
		}
	}
	n.Pending, n.Sent, n.Confirmed = sum.Pending+l.m.Relay.Depths().Pending, sum.Sent, sum.Confirmed
	n.QueuedBytes += l.uplink.Bytes()
}
