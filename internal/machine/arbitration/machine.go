// Package arbitration is the state machine that offers a node the primary's role.
//
// It stores nothing and talks to no other arbiter. It only ever answers a
// heartbeat, so a node that it cannot hear stops following it.
package arbitration

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A node is what the arbiter knows of one half of the pair.
type node struct {
	*member.Peer
	other     *node
	heartbeat wire.Heartbeat
	from      wire.Sender // This process sent the heartbeat.
	born      mono.Time
	owed      bool // Its heartbeat awaits a grant.
}

// A Machine is one arbiter.
type Machine struct {
	*member.Member

	weight   uint16
	nodes    [2]node
	now      mono.Time
	onRecord func(*member.Peer, wire.Kind, []byte)
	greeted  bool // A hello has gone since the last beat.

	highest  wire.Epoch // No node has seen a higher epoch.
	latest   wire.Epoch // No node has been primary of a higher one.
	offer    offer
	offerAge int // The offer has stood for so many beats.
	judge    judge
}

// An offer invites a node to become primary. The zero value invites none.
type offer struct {
	to       *node
	replaces wire.Epoch
	reason   wire.Reason
}

// New returns an arbiter.
func New(env machine.Env, name string, started time.Time) *Machine {
	m := &Machine{Member: member.New(env, name, started)}
	arbiters := env.Config.Arbiters
	m.weight = uint16(arbiters[slices.IndexFunc(arbiters, func(a config.Arbiter) bool { return a.Name == name })].Weight)
	for i := range m.nodes {
		m.nodes[i] = node{Peer: m.Peer(env.Config.Nodes[i].Name), other: &m.nodes[1-i]}
	}
	m.onRecord = m.onControl
	return m
}

// Receive implements machine.Machine.
func (m *Machine) Receive(now mono.Time, d *wire.Datagram) {
	if d.Audience == wire.Control {
		m.now = now
		m.Member.Receive(now, d, m.onRecord)
	}
}

func (m *Machine) onControl(from *member.Peer, kind wire.Kind, body []byte) {
	var hb wire.Heartbeat
	if kind != wire.KindHeartbeat || !hb.Decode(body) {
		return
	}
	for i := range m.nodes {
		if n := &m.nodes[i]; n.Peer == from {
			m.onHeartbeat(n, hb)
		}
	}
}

func (m *Machine) onHeartbeat(n *node, hb wire.Heartbeat) {
	if n.from != n.Sender {
		n.from, n.born = n.Sender, m.now.Add(-hb.Uptime)
	}
	n.heartbeat, n.owed = hb, true
	m.highest = max(m.highest, hb.Highest)
	if hb.Epoch > m.latest {
		m.latest = hb.Epoch
		m.judge.onSwap(m.now, hb.Reason)
		m.Events.Push(report.Event{Kind: report.KindSwap, Member: n.Name, Role: report.Primary,
			Epoch: hb.Epoch.Counter(), Reason: hb.Reason.String()})
	}
	if n == m.primary() {
		m.judge.compare(m.now, n, n.other, m.live(n.other))
	}
}

func (m *Machine) live(n *node) bool { return m.Live(n.Peer) && n.from == n.Sender }

// died reports whether n was primary and its peer has seen its process die.
func (m *Machine) died(n *node) bool {
	return n.heartbeat.Epoch != 0 && m.live(n.other) && n.other.heartbeat.DeadEpoch == n.heartbeat.Epoch
}

// primary returns the live primary with the highest epoch, or nil.
func (m *Machine) primary() (best *node) {
	for i := range m.nodes {
		n := &m.nodes[i]
		if m.live(n) && n.heartbeat.Epoch != 0 && !m.died(n) && (best == nil || n.heartbeat.Epoch > best.heartbeat.Epoch) {
			best = n
		}
	}
	return best
}

// Advance implements machine.Machine.
func (m *Machine) Advance(now mono.Time) mono.Time {
	if m.Beat(now) {
		m.offerAge++
		if !m.greeted {
			m.Hello()
		}
		m.greeted = false
	}
	a, b := &m.nodes[0], &m.nodes[1]
	if m.Listening() || !a.owed && !b.owed {
		return m.NextBeat()
	}
	primary := m.primary()
	m.setOffer(m.decide(now, primary))
	m.Hello()
	m.greeted = true
	for _, n := range [...]*node{a, b} {
		if !n.owed {
			continue
		}
		n.owed = false
		g := wire.Grant{Echo: n.heartbeat.Challenge, Primary: n == primary, Weight: m.weight,
			Validity: m.Config.Failover.GrantValidity, Highest: m.highest}
		if n == m.offer.to {
			g.Primary, g.Replaces, g.Reason = true, m.offer.replaces, m.offer.reason
		}
		m.Send(member.ToMembers, wire.KindGrant, &g)
	}
	return m.NextBeat()
}

func (m *Machine) setOffer(o offer) {
	if o.to != m.offer.to {
		m.offerAge = 0
		if o.to != nil {
			m.Events.Push(report.Event{Kind: report.KindOffer, Member: o.to.Name, Reason: o.reason.String()})
		}
	}
	m.offer = o
}

func (m *Machine) decide(now mono.Time, primary *node) offer {
	if primary == nil {
		to := m.candidate()
		if to == nil || m.transferring(to) || m.transferring(to.other) {
			return offer{}
		}
		reason := wire.ReasonVacant
		if to.heartbeat.DeadEpoch != 0 {
			reason = wire.ReasonDied
		} else if to.other.heartbeat.Epoch != 0 {
			reason = wire.ReasonSilent
		}
		return offer{to: to, reason: reason}
	}
	// The backup must outdo the primary for two timeouts, which stray loss does not explain.
	if reason := m.judge.verdict(now, primary, 2*m.Timeout()); reason != wire.ReasonNone && m.eligible(primary.other) {
		return offer{to: primary.other, replaces: primary.heartbeat.Epoch, reason: reason}
	}
	return offer{}
}

// transferring reports whether n has just given up the role, and its peer may yet take it unasked.
func (m *Machine) transferring(n *node) bool {
	return m.live(n) && n.heartbeat.Transfer != wire.ReasonNone
}

func (m *Machine) eligible(n *node) bool {
	return m.live(n) && n.heartbeat.Ready && !n.Astray && !m.died(n)
}

// candidate picks the node for a vacant role, or nil if neither is eligible.
func (m *Machine) candidate() *node {
	a, b := &m.nodes[0], &m.nodes[1]
	switch to := m.offer.to; {
	case !m.eligible(a) && !m.eligible(b):
		return nil
	case !m.eligible(a):
		return b
	case !m.eligible(b):
		return a
	case to != nil && m.offerAge > 2*m.Timeout()+2:
		return to.other // It may not hear us, or may follow another arbiter.
	case to != nil:
		return to
	case a.heartbeat.Upstream != b.heartbeat.Upstream && !a.Listening && !b.Listening:
		return either(a.heartbeat.Upstream, a, b)
	case a.heartbeat.Warm != b.heartbeat.Warm:
		return either(a.heartbeat.Warm, a, b)
	}
	return either(a.born <= b.born, a, b)
}

func either(first bool, a, b *node) *node {
	if first {
		return a
	}
	return b
}

// Status fills in what the machine knows of the arbiter's status.
func (m *Machine) Status(s *report.Member) {
	s.Role, s.Epoch, s.Weight = report.Arbiter, m.highest.Counter(), int(m.weight)
}
