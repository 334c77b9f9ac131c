package quorum

import (
	"cmp"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

type role struct {
	// The leader is nil unless the node leads and has applied the entry at servesAt,
	// and with it all that earlier leaders committed.
	leader   *leader
	servesAt uint64
	tenure   int // So many beats have passed since it became leader.

	latest  uint64      // This is the highest term known to have had a primary.
	reason  wire.Reason // It says why that term's primary transferred its role.
	cutOff  int         // For so many beats a follower has reached the upstream, and we have not.
	deaf    int         // For so many beats terminals have reached a follower, and none has reached us.
	behind  bool        // It may still lack some settings.
	drained bool

	stopping          bool
	stopBy            uint64 // A leader that is stopping looks for a successor until this beat.
	changedAt, recent uint64 // These are the last change of members, and an entry applied a moment ago.
}

// Primary reports whether the node leads and serves.
func (m *Machine) Primary() bool { return m.leader != nil }

// Role returns the node's role as operators see it.
func (m *Machine) Role() report.Role {
	switch {
	case m.Primary():
		return report.Primary
	case m.Listening() || m.Standing() == report.Outsider:
		return report.Starting
	}
	return report.Backup
}

// epoch is zero unless the node is primary.
func (m *Machine) epoch() wire.Epoch {
	if !m.Primary() {
		return 0
	}
	return m.termEpoch()
}

// termEpoch ranks above any epoch that a pair has had with the same counter.
func (m *Machine) termEpoch() wire.Epoch { return wire.Epoch(m.log.hard.term<<8 | 0xff) }

func (m *Machine) onHeartbeat(p *peer, s heartbeat) {
	if s.term > max(p.term, m.log.hard.term) {
		m.ballotAt = m.now
	}
	p.heartbeat, p.heardAt = s, m.applied
	m.hearOfDeath(s.deadTerm)
	if s.primary {
		m.followPace(&s)
	}
	if s.primary && m.Listening() {
		m.quiet = 0 // The leader's log has yet to reach a node this new, which must not take that for silence.
	}
	if s.primary && s.term > m.latest {
		m.latest = s.term
		m.Events.Push(report.Event{Kind: report.KindSwap, Member: p.name, Role: report.Primary, Epoch: s.term, Reason: s.reason.String()})
	}
	switch {
	case s.transferring:
		m.reason = s.reason
	case s.primary:
		m.reason = wire.ReasonSilent
	case s.id == m.soft.Lead && s.term > m.log.hard.term:
		_ = m.raft.ForgetLeader() // It has left its term, so its lease need not run out.
	}
}

func (m *Machine) becomeLeader() {
	if m.Primary() || !m.leading() || m.backend.served() < m.servesAt {
		return
	}
	m.leader = newLeader(m)
	m.BeginTenure(m.termEpoch())
	m.latest, m.tenure, m.behind, m.changedAt, m.movedAt, m.deaf = m.log.hard.term, 0, true, m.applied, 0, 0
	m.announceRole(cmp.Or(m.reason, wire.ReasonVacant))
	m.reason = wire.ReasonVacant
}

func (m *Machine) stepDown() {
	why := wire.ReasonSuperseded
	if m.beat.transferring {
		why = m.beat.reason
	} else if m.log.hard.term == m.latest {
		why = wire.ReasonMinority
	}
	if m.Primary() {
		m.leader.close()
		m.leader = nil
		m.announceRole(why)
	}
}

func (m *Machine) announceRole(why wire.Reason) {
	m.beat.reason, m.beat.transferring, m.urgent = why, false, true
	m.Relay.SetEpoch(m.epoch())
	m.Events.Push(report.Event{Kind: report.KindRole, Member: m.Name, Role: m.Role(), Epoch: m.latest, Reason: why.String()})
}

// successor returns the fit voter that is best placed to serve, or nil. One that is
// astray comes last, and only if an operator has asked for the transfer.
func (m *Machine) successor(asked bool) *peer {
	best := m.bestVoter(false)
	if best == nil && asked {
		return m.bestVoter(true)
	}
	return best
}

func (m *Machine) bestVoter(astray bool) (best *peer) {
	for _, s := range m.state.roster {
		p := m.live(s.id)
		if p == nil || !s.voter || !p.ready || !m.Live(m.Peer(p.name)) || m.beat.upstream && !p.upstream {
			continue
		}
		if m.Peer(p.name).Astray != astray {
			continue
		}
		if best == nil || cmp.Or(p.rank()-best.rank(), cmp.Compare(m.match(p.id), m.match(best.id))) > 0 {
			best = p
		}
	}
	return best
}

// rank ranks a node by who can talk to it. The upstream counts for more than terminals.
func (h *heartbeat) rank() (rank int) {
	if h.upstream {
		rank += 2
	}
	if h.sought {
		rank++
	}
	return rank
}

func (m *Machine) transferRole(why wire.Reason) error {
	next := m.successor(why == wire.ReasonSwitchover || why == wire.ReasonShutdown)
	switch {
	case !m.Primary():
		return fmt.Errorf("%s is not the primary", m.Name)
	case m.beat.transferring:
		return nil
	case next == nil:
		return errors.New("no other voter is ready: each is down, drained, recovering, waiting for its disk or cut off from the upstream")
	}
	m.raft.TransferLeader(next.id)
	m.beat.transferring, m.beat.reason, m.urgent = true, why, true
	return nil
}

// reviewRole transfers the role if another node would serve better.
func (m *Machine) reviewRole() {
	m.tenure++
	if m.beat.transferring {
		m.beat.transferring = m.raft.BasicStatus().LeadTransferee != raft.None
		m.tenure = 0
		return
	}
	if m.seeksSuccessor() {
		m.transferToStop()
		return
	}
	next := m.successor(false)
	m.cutOff++
	if m.beat.upstream || next == nil || !next.upstream {
		m.cutOff = 0
	}
	m.deaf++
	if m.beat.sought || next == nil || !next.sought {
		m.deaf = 0
	}
	// A transfer stops new requests while it lasts, so one that failed is not retried at once.
	switch patience := m.Config.Failover.BackupMisses; {
	case m.tenure <= patience:
	case m.drained:
		_ = m.transferRole(wire.ReasonDrained)
	case m.beats(m.cutOff-m.Timeout()) > m.upstream.Lateness():
		_ = m.transferRole(wire.ReasonUpstream)
	case m.diskHangs():
		_ = m.transferRole(wire.ReasonDisk)
	case m.beats(m.deaf-m.Timeout()) > soughtFor: // One stray search does not count for that long.
		_ = m.transferRole(wire.ReasonDeafToRequests)
	}
}

// Switchover hands the primary's role to another voter, if one is ready for it.
func (m *Machine) Switchover() error { return m.transferRole(wire.ReasonSwitchover) }

// Stop transfers the role if it can. The driver should carry on until Stopped.
// Voters that have only just started are not ready yet, so a leader serves on a little for them.
func (m *Machine) Stop() {
	m.stopping, m.urgent = true, true
	if len(m.state.roster.conf().Voters) > 1 {
		m.stopBy = m.Beats() + uint64(m.Config.Failover.BackupMisses)
	}
	m.transferToStop()
}

// seeksSuccessor goes on for as long as the backend keeps the node anyway, even after a transfer that has lapsed.
func (m *Machine) seeksSuccessor() bool {
	return m.leading() && m.stopping && (m.Beats() < m.stopBy || !m.backend.idle())
}

func (m *Machine) transferToStop() {
	if m.transferRole(wire.ReasonShutdown) == nil {
		m.stopBy = 0
	}
}

// Stopped reports whether Stop's transfer, if any, is complete or has lapsed.
func (m *Machine) Stopped() bool {
	// The successor may need our vote, unless it was stopping too.
	awaitsSuccessor := m.beat.reason == wire.ReasonShutdown && m.soft.Lead == raft.None && m.quiet <= 2*m.Config.Failover.BackupMisses
	return m.stopping && m.backend.idle() && !m.seeksSuccessor() && !m.beat.transferring && !awaitsSuccessor
}
