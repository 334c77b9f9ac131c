// Package sender is the state machine of a process that sends requests. It is
// the end that keeps streams going: nodes and the upstream only react.
package sender

import (
	"math"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	// epochHold is how long after hearing one primary we ignore an older one,
	// whose receipts would only mislead. It is not for good: epochs start again
	// if the whole cluster does.
	epochHold = 100 * time.Millisecond
	// primaryHold is how long a primary counts as there after it was heard.
	primaryHold = time.Second
	// closeTries bounds the repeats of a close. The stream expires anyway.
	closeTries = 12
)

var toNodes = wire.Route{Audience: wire.Requests}

// A Machine is all of one terminal's streams.
type Machine struct {
	env               machine.Env
	name              []byte
	requests, answers *queues.Pool
	hop               *queues.Hop
	path              *queues.Path

	streams     container.Table[wire.StreamID, Stream]
	handshakes  container.Table[wire.StreamID, Stream] // Those with an open or a close unanswered.
	handshakeAt mono.Time
	changed     container.FIFO[*Stream]
	repollAt    mono.Time
	sweepAt     mono.Time

	epoch      wire.Epoch
	epochUntil mono.Time
	heardUntil mono.Time // Any primary.
	upstream   bool      // As the last beacon had it.

	seekAt mono.Time
	leader wire.Sender // Of a quorum: the sender of the last beacon.

	segment wire.Segment
	notice  wire.Notice
	head    []byte
}

// New returns a terminal with no streams.
func New(env machine.Env, name string) *Machine {
	m := &Machine{
		env: env, name: []byte(name), handshakeAt: mono.Never,
		requests: queues.NewPool(math.MaxInt / 4), // The windows bound these.
		answers:  queues.NewPool(env.Config.Limits.QueueBytes),
		hop:      queues.NewHop(wire.Requests, env.Rand, env.Out),
	}
	m.hop.Keepalive = env.Keepalive()
	m.path = m.hop.NewPath(wire.Everyone)
	return m
}

// Idle reports whether a request would go out by itself, with no others to
// share a datagram with.
func (m *Machine) Idle() bool { return m.path.Idle() }

// Closing reports whether any open or close still awaits its answer.
func (m *Machine) Closing() bool { return m.handshakes.Len() > 0 }

// Reach reports whether a primary has been heard lately, and whether the
// upstream answers it.
func (m *Machine) Reach(now mono.Time) (primary, upstream bool) {
	primary = now < m.heardUntil
	return primary, primary && m.upstream
}

// Stats returns the counts of repairs.
func (m *Machine) Stats() queues.Stats { return m.path.Stats }

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience != wire.Responses {
		return
	}
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		switch kind {
		case wire.KindSegment:
			if m.segment.Decode(body) {
				m.onSegment(now, &m.segment)
			}
		case wire.KindOpened, wire.KindRefused:
			if m.notice.Decode(body) {
				m.onNotice(now, kind, &m.notice)
			}
		case wire.KindRollCall:
			m.onRollCall(now, body)
		case wire.KindBeacon:
			var b wire.Beacon
			if b.Decode(body) {
				m.onBeacon(now, d.Sender, b)
			}
		case wire.KindRoster:
			m.onRoster(now, d.Sender, body)
		default:
		}
	}
}

func (m *Machine) onSegment(now mono.Time, seg *wire.Segment) {
	s := m.streams.Get(seg.Stream)
	if s == nil || !s.linked() || s.header.Ticket != seg.Ticket || m.stale(now, seg.Epoch) {
		return
	}
	m.follow(now, seg.Epoch)
	have := s.answers.Have()
	s.link.Receive(now, seg)
	if s.answers.Have() > have {
		s.onAnswers(now)
	}
}

func (m *Machine) onNotice(now mono.Time, kind wire.Kind, n *wire.Notice) {
	s := m.streams.Get(n.Stream)
	switch {
	case s == nil && kind == wire.KindOpened:
		// A repeat of an open that we have given up. It would hold a place until it expired.
		m.env.Send(toNodes, wire.KindClose, n)
	case s == nil:
	case s.state == Opening && kind == wire.KindOpened:
		if !m.stale(now, n.Epoch) {
			m.follow(now, n.Epoch)
		}
		m.upstream = true
		s.onOpened(now, n.Ticket)
	case kind == wire.KindRefused && n.Ticket == s.header.Ticket:
		if s.state == Open && n.Refusal == wire.RefusedUnknown && now >= m.repollAt {
			// If the upstream restarted, find the other dead streams before they are used.
			m.repollAt = now.Add(primaryHold)
			m.repoll(now)
		}
		s.onRefused(Refusal{n.Refusal, n.Refusal.String()})
	}
}

// A beacon may be a recording, so it prompts a check and settles nothing.
func (m *Machine) onBeacon(now mono.Time, from wire.Sender, b wire.Beacon) {
	if m.stale(now, b.Epoch) {
		return
	}
	if m.aim(from) || b.Epoch != m.epoch || b.Upstream && !m.upstream {
		m.repoll(now)
	}
	m.heardUntil, m.upstream = now.Add(primaryHold), b.Upstream
}

func (m *Machine) stale(now mono.Time, e wire.Epoch) bool { return e < m.epoch && now < m.epochUntil }

func (m *Machine) follow(now mono.Time, e wire.Epoch) {
	if e != m.epoch && m.epoch != 0 {
		m.repoll(now)
	}
	m.epoch, m.epochUntil, m.heardUntil = e, now.Add(epochHold), now.Add(primaryHold)
}

// repoll asks at once what a new primary lacks, instead of waiting for timers.
func (m *Machine) repoll(now mono.Time) {
	for s := range m.streams.All() {
		if s.linked() {
			s.link.Repoll()
		} else {
			s.handshakeAt, m.handshakeAt = now, now
		}
	}
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	if now >= m.handshakeAt {
		m.handshakeAt = mono.Never
		for s := range m.handshakes.All() {
			s.sendHandshake(now)
		}
	}
	if now >= m.sweepAt { // Keepalives bring us here often enough.
		m.sweepAt = now.Add(m.hop.Keepalive)
		for s := range m.streams.All() {
			s.sweep()
		}
	}
	for m.changed.Len() > 0 {
		s := m.changed.Pop()
		s.isChanged = false
		s.onChange()
	}
	return min(m.seek(now), m.hop.Flush(now), m.handshakeAt)
}
