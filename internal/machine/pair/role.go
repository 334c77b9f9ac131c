package pair

import (
	"cmp"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// settleTimeouts is how many timeouts the nodes leave a vacant role to the arbiters.
// It lets one start, make an offer, and move that to the other node.
const settleTimeouts = 4

// role is the state from which a node decides whether to be primary.
type role struct {
	quiet     int        // So many beats have passed with no sign of a primary.
	vacant    int        // For so many beats the peer has said that it is a backup, like us.
	tenure    int        // So many beats have passed since our role changed.
	peerEpoch wire.Epoch // The peer has been primary of no higher epoch.
	// predecessor is the peer's process that was last heard as primary, unless it or we have stepped down since.
	predecessor wire.Sender

	arbiter   *member.Peer // The grant is from this arbiter. It is nil if we follow none.
	grant     wire.Grant
	grantLeft int // The grant is valid for so many more beats.

	drained, stopping bool
	stoppedAt         uint64 // Stop was called in this beat.
	behind            bool   // It has taken over, but may still lack some settings.
}

// Primary reports whether the node is primary.
func (m *Machine) Primary() bool { return m.heartbeat.Epoch != 0 }

// Epoch returns the epoch of which the node is primary, or zero.
func (m *Machine) Epoch() wire.Epoch { return m.heartbeat.Epoch }

// PredecessorLost reports whether the node is primary because one that it heard has died or
// fallen silent. An arbiter may call that a vacancy, if the process has been restarted.
func (m *Machine) PredecessorLost() bool {
	why := m.heartbeat.Reason
	return m.Primary() && m.predecessor != wire.Sender{} && (why == wire.ReasonDied || why == wire.ReasonSilent || why == wire.ReasonVacant)
}

// LacksSettings reports whether the node has taken over, but may still lack some settings.
func (m *Machine) LacksSettings() bool { return m.behind }

// Highest returns the highest epoch that the node has seen.
func (m *Machine) Highest() wire.Epoch { return m.heartbeat.Highest }

// Other returns the other node.
func (m *Machine) Other() *member.Peer { return m.peer }

// OtherUptime returns the least time for which the other node's process has run.
func (m *Machine) OtherUptime() time.Duration {
	if m.heartbeatFrom != m.peer.Sender {
		return 0
	}
	return m.peerHeartbeat.Uptime
}

// PrimaryClock returns the reading in the other node's last heartbeat, if that node is
// primary and this one is not.
func (m *Machine) PrimaryClock() wire.Reading {
	if m.Primary() || m.peerHeartbeat.Epoch == 0 {
		return wire.Reading{}
	}
	return m.peerHeartbeat.Clock
}

// Role returns the node's role as operators see it.
func (m *Machine) Role() report.Role {
	switch {
	case m.Primary():
		return report.Primary
	case m.Listening():
		return report.Starting
	}
	return report.Backup
}

func (m *Machine) ready() bool { return !m.drained && !m.stopping }

func (m *Machine) onHeartbeat(hb wire.Heartbeat) {
	m.missed.compare(&m.peerHeartbeat, &hb)
	m.peerHeartbeat, m.heartbeatFrom = hb, m.peer.Sender
	m.heartbeat.Highest = max(m.heartbeat.Highest, hb.Highest)
	if hb.Epoch == 0 {
		if m.predecessor == m.peer.Sender {
			m.predecessor = wire.Sender{}
		}
		return
	}
	m.predecessor = m.peer.Sender
	m.quiet, m.heartbeat.Warm, m.heartbeat.Transfer = 0, true, wire.ReasonNone
	if hb.Epoch > m.peerEpoch {
		m.peerEpoch = hb.Epoch
		m.Events.Push(report.Event{Kind: report.KindSwap, Member: m.peer.Name, Role: report.Primary,
			Epoch: hb.Epoch.Counter(), Reason: hb.Reason.String()})
	}
	m.inUse(hb.Epoch)
}

// inUse takes note of an epoch that a primary or the upstream acts on. Only this
// deposes a primary against its will; a grant never does.
func (m *Machine) inUse(e wire.Epoch) {
	m.heartbeat.Highest = max(m.heartbeat.Highest, e)
	if m.Primary() && e > m.heartbeat.Epoch {
		m.become(0, wire.ReasonSuperseded)
	}
}

// onGrant follows one arbiter at a time: the heaviest that answers us.
func (m *Machine) onGrant(from *member.Peer, g wire.Grant) {
	beat := m.Config.Failover.Beat
	age, ours := m.Age(g.Echo)
	left := int((g.Validity+beat-1)/beat) - age
	if !ours || left < 0 {
		return
	}
	m.heartbeat.Highest = max(m.heartbeat.Highest, g.Highest)
	if m.arbiter != nil && from != m.arbiter && g.Weight <= m.grant.Weight {
		return
	}
	if from != m.arbiter {
		m.Events.Push(report.Event{Kind: report.KindFollowing, Member: from.Name})
	}
	m.arbiter, m.grant, m.grantLeft = from, g, left
}

// ageRole is called every beat.
func (m *Machine) ageRole() {
	m.quiet++
	m.tenure++
	m.vacant++
	if m.Primary() || m.peerHeartbeat.Epoch != 0 || !m.Live(m.peer) || m.peer.Listening {
		m.vacant = 0
	}
	if m.tenure > m.Timeout() {
		m.heartbeat.Transfer = wire.ReasonNone // The role now counts as vacant.
	}
	m.grantLeft--
	if m.grantLeft < 0 && m.arbiter != nil {
		m.arbiter, m.grant = nil, wire.Grant{}
		m.Events.Push(report.Event{Kind: report.KindFollowing})
	}
}

// decide changes the role if the rules call for it.
func (m *Machine) decide() {
	if m.Primary() {
		if m.drained && !m.peer.Astray && m.backupFault() == nil {
			m.transferRole(wire.ReasonDrained)
		} else if m.stopping && m.backupFault() == nil {
			m.transferRole(wire.ReasonShutdown)
		}
		return
	}
	if !m.ready() || m.Listening() {
		return
	}
	switch hb, g := &m.peerHeartbeat, &m.grant; {
	case hb.Transfer != wire.ReasonNone && hb.Highest >= m.heartbeat.Highest && m.Live(m.peer):
		m.takeOver(hb.Transfer)
	case m.Astray():
	case m.arbiter == nil && min(m.vacant, m.quiet) > m.settleAfter():
		m.takeOver(wire.ReasonVacant)
	case !g.Primary:
	case g.Replaces != 0 && g.Replaces >= m.peerEpoch:
		m.takeOver(g.Reason)
	case m.primaryDied():
		m.takeOver(wire.ReasonDied)
	case m.quiet > m.Timeout():
		m.takeOver(cmp.Or(g.Reason, wire.ReasonVacant))
	}
}

// settleAfter returns the beats after which a node with no arbiter takes a vacant
// role. The less fit node waits twice as long, in case the other does not hear it.
func (m *Machine) settleAfter() int {
	ours, theirs := &m.heartbeat, &m.peerHeartbeat
	first := m.index == 0
	switch {
	case !theirs.Ready:
		first = true
	case ours.Upstream != theirs.Upstream:
		first = ours.Upstream
	case ours.Warm != theirs.Warm:
		first = ours.Warm
	}
	if first {
		return settleTimeouts * m.Timeout()
	}
	return 2 * settleTimeouts * m.Timeout()
}

func (m *Machine) primaryDied() bool {
	return m.heartbeat.DeadEpoch != 0 && m.heartbeat.DeadEpoch >= m.peerEpoch
}

// PeerDied tells the node that the kernel has reported the process's death.
func (m *Machine) PeerDied(sender wire.Sender) {
	if sender != m.peer.Sender {
		return
	}
	m.MarkDown(m.peer)
	if !m.Primary() && m.peerHeartbeat.Epoch != 0 {
		m.heartbeat.DeadEpoch, m.urgent = m.peerHeartbeat.Epoch, true
	}
}

func (m *Machine) takeOver(why wire.Reason) {
	m.heartbeat.Highest = m.heartbeat.Highest.Next(m.index)
	m.BeginTenure(m.heartbeat.Highest)
	m.become(m.heartbeat.Highest, why)
}

func (m *Machine) transferRole(why wire.Reason) {
	m.become(0, why)
	m.heartbeat.Transfer = why
}

// become is the one place where the role changes. Epoch zero is backup.
func (m *Machine) become(e wire.Epoch, why wire.Reason) {
	b := &m.heartbeat
	b.Epoch, b.Reason, b.Transfer, b.DeadEpoch, b.Warm = e, why, wire.ReasonNone, 0, true
	m.quiet, m.tenure, m.urgent = 0, 0, true
	m.behind = e != 0
	if e == 0 {
		m.predecessor = wire.Sender{}
	}
	m.grant.Primary = false // An offer is good for one use.
	m.Relay.SetEpoch(e)
	m.Events.Push(report.Event{Kind: report.KindRole, Member: m.Name, Role: m.Role(), Epoch: b.Highest.Counter(), Reason: why.String()})
}
