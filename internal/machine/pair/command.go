package pair

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// backupFault says why the peer should not be given the role, or nil.
func (m *Machine) backupFault() error {
	switch hb := &m.peerHeartbeat; {
	case !m.Live(m.peer):
		return fmt.Errorf("the backup, %s, is not heard", m.peer.Name)
	case m.peer.Listening:
		return fmt.Errorf("the backup, %s, is still starting", m.peer.Name)
	case !hb.Ready:
		return fmt.Errorf("the backup, %s, is drained or stopping", m.peer.Name)
	case !hb.Upstream && m.heartbeat.Upstream:
		return fmt.Errorf("the backup, %s, cannot reach the upstream", m.peer.Name)
	}
	return nil
}

// Switchover transfers the primary's role to the backup, if that is ready for it.
func (m *Machine) Switchover() error {
	if !m.Primary() {
		return fmt.Errorf("%s is not the primary", m.Name)
	}
	if err := m.backupFault(); err != nil {
		return err
	}
	m.transferRole(wire.ReasonSwitchover)
	return nil
}

// Promote stands in for an arbiter's offer.
func (m *Machine) Promote() error {
	switch {
	case m.Primary():
		return nil
	case m.stopping, m.drained && m.HearsMajority(): // With no majority it could not be undrained.
		return fmt.Errorf("%s is drained or stopping", m.Name)
	case m.Listening():
		return fmt.Errorf("%s is still starting", m.Name)
	case m.quiet <= m.Timeout() && !m.primaryDied():
		return fmt.Errorf("%s is primary and alive; use switchover", m.peer.Name)
	}
	m.takeOver(wire.ReasonPromoted)
	return nil
}

// setDrained keeps the node from becoming primary. If it is primary, it transfers
// the role as soon as the backup is ready, and serves until then.
func (m *Machine) setDrained(drained bool) {
	m.urgent = m.urgent || drained != m.drained
	m.drained = drained
}

const (
	// arrivalBeats is how long a backup that has just started may take to be heard.
	arrivalBeats = 3
	// StartGrace is how long a new backup may take over its first check of the upstream.
	// A primary that is stopping waits for that.
	StartGrace = 2500 * time.Millisecond
)

// Stop transfers the role as soon as it can. The driver should carry on until Stopped.
func (m *Machine) Stop() {
	if !m.stopping {
		m.stoppedAt = m.Beats()
	}
	m.stopping, m.urgent = true, true
	if m.Primary() && m.backupFault() == nil {
		m.transferRole(wire.ReasonShutdown)
	}
}

// Stopped reports whether Stop's transfer, if any can come, was taken up or has lapsed.
func (m *Machine) Stopped() bool {
	mayTransfer := m.Primary() && m.backupMayCome()
	return m.stopping && !m.urgent && m.heartbeat.Transfer == wire.ReasonNone && !mayTransfer
}

// backupMayCome reports whether the other node may be unfit only because it is starting.
func (m *Machine) backupMayCome() bool {
	if m.Beats() <= m.stoppedAt+arrivalBeats {
		return true
	}
	hb := &m.peerHeartbeat
	return m.Live(m.peer) && hb.Ready && (m.peer.Listening || hb.Uptime < StartGrace)
}
