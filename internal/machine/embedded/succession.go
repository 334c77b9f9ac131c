package embedded

import (
	"time"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A new primary whose peer lives expects a note from it. The note follows all of the
// peer's facts, and says whether it still has calls to finish. Until then, only the
// requests that the peer may have sent, or whose keys it may have used, wait.
//
// No wait is needed for safety: without the note, those requests end as unknown.

// leastPatience is how long a peer that is up may make no progress before we give it up.
const leastPatience = time.Second

type succession struct {
	epoch    wire.Epoch // It is the node's, as last seen.
	expected receiver.Peer
	giveUpAt mono.Time

	doubting bool // Some of what was overheard of the peer's last process has yet to become facts.

	said     note
	repeatAt mono.Time

	stopping   bool
	callsEnded bool // It is stopping, and has given its streams up.
	peerIsDone bool // It is stopping, and the peer will take no more facts.
}

// A note is what a backup tells the primary of the given epoch.
type note struct {
	epoch     wire.Epoch
	finishing bool
}

func (m *Machine) patience() time.Duration {
	f := m.node.Config.Failover
	return max(leastPatience, time.Duration(f.BackupMisses)*f.Beat)
}

// Serving reports whether the connector starts calls: the node is primary, and not stopping.
func (m *Machine) Serving() bool { return m.epoch != 0 && !m.stopping }

// Epoch returns the epoch of which the node is primary, or zero.
func (m *Machine) Epoch() wire.Epoch { return m.epoch }

// PredecessorLost is the node's.
func (m *Machine) PredecessorLost() bool { return m.node.PredecessorLost() }

// Informed reports whether a primary has all the facts and settings that it can expect, and
// its peer has finished with the server.
func (m *Machine) Informed() bool { return m.expected == receiver.PeerQuiet && !m.node.LacksSettings() }

// followNode acts on a change of the node's role or of its peer.
func (m *Machine) followNode(now mono.Time) {
	other := m.node.Other()
	if m.Facts.Connect(other.Sender) {
		m.Connector.DoubtOverheard(now.Add(-m.node.OtherUptime()))
		m.said, m.expected = note{}, receiver.PeerQuiet
	}
	if epoch := m.node.Epoch(); epoch != m.epoch {
		if m.epoch != 0 {
			m.resign(now)
		}
		m.epoch, m.expected = epoch, receiver.PeerQuiet
		if epoch != 0 && m.node.Live(other) {
			m.expected, m.giveUpAt = receiver.PeerUntold, now.Add(m.patience())
		}
	}
	if !other.Up || now >= m.giveUpAt {
		m.expected = receiver.PeerQuiet
	}
	m.Connector.Expect(m.expected)
}

func (m *Machine) resign(now mono.Time) {
	if !m.node.Primary() {
		m.nodeOut.Drop(wire.Forwards) // They would start calls for a role that we have lost.
	}
	m.Connector.Resign(now)
	// The next primary may send any request that we hold.
	m.node.Relay.RepeatKeyed(now)
}

// overhear passes over what a primary that is stopping has left to its successor. Nobody runs
// that while it has the role, so a restart of the other node must not cast doubt on it.
func (m *Machine) overhear(now mono.Time, terminal string, h *wire.StreamHeader, seq wire.Seq, q *wire.Request) {
	keepsRole := m.epoch != 0 && m.epoch == m.node.Epoch()
	if m.stopping && keepsRole && m.Connector.LeftUnstarted(h, seq) {
		return
	}
	m.Connector.Overhear(now, terminal, h, seq, q)
}

func (m *Machine) hearPeer(now mono.Time, d *wire.Datagram) {
	if m.Facts.Receive(now, d, m.onNote) {
		m.giveUpAt = now.Add(m.patience())
	}
}

func (m *Machine) onNote(body []byte) {
	r := wire.Read(body)
	n := note{wire.Epoch(r.Uvarint()), r.Bool()}
	if !r.OK() || m.epoch == 0 || n.epoch != m.epoch {
		return
	}
	if m.expected == receiver.PeerUntold {
		m.Connector.ForgetOverheard()
	}
	m.expected = receiver.PeerQuiet
	if n.finishing {
		m.expected = receiver.PeerFinishing
	}
}

// tellPeer repeats a note while calls run, which keeps the primary patient.
func (m *Machine) tellPeer(now mono.Time) {
	if m.node.Primary() {
		m.said = note{}
		m.Facts.Unsay()
		return
	}
	n := note{m.node.Highest(), m.Connector.Finishing()}
	if n != m.said || n.finishing && now >= m.repeatAt {
		m.said, m.repeatAt = n, now.Add(m.patience()/4)
		m.Facts.Say(wire.AppendBool(wire.AppendUvarint(nil, n.epoch), n.finishing))
	}
}

// Stop is the node's, and also lets the calls that are running finish. The driver
// should carry on until Stopped.
func (m *Machine) Stop() {
	m.stopping = true
	m.Connector.Pause()
	m.node.Stop()
}

// followStop gives the streams up once their last outcomes have gone to the terminals,
// which a primary that has no successor does itself.
func (m *Machine) followStop(now mono.Time) {
	if !m.stopping {
		return
	}
	if m.Connector.Running() || !m.callsEnded {
		m.giveUpAt = now.Add(m.patience())
	}
	m.callsEnded = !m.Connector.Running()
	if m.callsEnded {
		m.Connector.Resign(now)
	}
	m.peerIsDone = !m.node.Other().Up || now >= m.giveUpAt
}

// Stopped reports whether the calls have ended, and the other node has been told all that it can be.
func (m *Machine) Stopped() bool {
	return m.node.Stopped() && m.callsEnded && !m.doubting && (m.Facts.Delivered() || m.peerIsDone)
}
