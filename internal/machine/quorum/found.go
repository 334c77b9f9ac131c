package quorum

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// listenFor is how long a new node listens for anyone who remembers a quorum. It is
// longer than a terminal takes between two searches for the primary.
const listenFor = 250 * time.Millisecond

// founding is what a node without a log knows of an earlier quorum. Founding a
// second one would strand the first one's backlog, so that takes an operator's word.
type founding struct {
	earlierLog       string        // It names another state directory of this node that has a log.
	remembered       wire.Progress // It comes from the upstream's last probe reply.
	terminalQuorum   uint64        // This quorum issued a terminal's last ticket.
	nodeQuorum       uint64        // A node that our file lacks belongs to this quorum.
	foundingAccepted bool
	formerMembers    roster       // A log that is restored from a backup had these.
	voucher          wire.Voucher // It is kept here so that sending it allocates nothing.
}

// onDiscover notes which quorum a terminal has used. That is of no account once there is a log.
func (m *Machine) onDiscover(from wire.Address, body []byte) {
	var v wire.Voucher
	if m.log.hard.term == 0 && v.Decode(body) && v.Quorum != 0 && v == m.Vouch(v.Quorum) {
		m.terminalQuorum = v.Quorum
	}
	if m.Primary() {
		m.sendVoucher(from) // The last may be from before a rotation of the data key.
	}
}

func (m *Machine) sendVoucher(to wire.Address) {
	if id := m.state.incarnation; id != 0 {
		m.voucher = m.Vouch(id)
		m.Send(toTerminal(to), wire.KindVoucher, &m.voucher)
	}
}

// objection says why this node would not have a quorum founded, if it would not.
func (m *Machine) objection() string {
	switch {
	case m.log.hard.term != 0 || m.foundingAccepted:
	case m.earlierLog != "":
		return fmt.Sprintf("an earlier run may have left its log in %s", m.earlierLog)
	case m.remembered.Term != 0:
		return fmt.Sprintf("the upstream has served quorum %016x", m.remembered.Quorum)
	case m.terminalQuorum != 0:
		return fmt.Sprintf("a terminal has used quorum %016x", m.terminalQuorum)
	case m.nodeQuorum != 0:
		return fmt.Sprintf("a node that its file lacks belongs to quorum %016x", m.nodeQuorum)
	}
	return ""
}

// onStranger takes the heartbeat of a node that is no peer. A file that names one node may date
// from before the quorum grew, and no other founder would object.
func (m *Machine) onStranger(h *heartbeat) {
	if len(m.Config.Nodes) == 1 && h.incarnation != 0 {
		m.nodeQuorum = h.incarnation
	}
}

// describeRefusal names the node's objection, unless it hears a node that has a log:
// then the quorum lives, and this node is merely new to it or has lost its own disk.
func (m *Machine) describeRefusal() string {
	why := m.objection()
	if why == "" || m.Listening() {
		return ""
	}
	for p := range m.peers.All() {
		if p.term != 0 && m.hears(p) {
			return ""
		}
	}
	return fmt.Sprintf("node %s has an empty state directory, but %s; founding a second quorum would strand that one's backlog", m.Name, why)
}

// found starts a quorum, once the first node in the file hears that every node is
// new and none objects. A mere majority could be two that have lost their disks.
func (m *Machine) found() {
	l, nodes := &m.log, m.Config.Nodes
	if l.hard.term != 0 || nodes[0].Name != m.Name || m.objects() {
		return
	}
	st := state{incarnation: m.Rand.Uint64() | 1, roster: roster{{m.Name, nodes[0].Address, l.hard.id, true}}}
	st.accepted, st.backend = m.remembered, m.backend.kind()
	for _, n := range nodes[1:] {
		p := m.peers.Get(n.Name)
		if p == nil || p.term != 0 || p.objects || m.live(p.id) == nil {
			return
		}
		if !n.Address.IsValid() { // Its name had no record when this node started.
			n.Address = p.address
		}
		st.roster = append(st.roster, rosterEntry{n.Name, n.Address, p.id, true})
	}
	l.hard.term, l.hard.commit = 1, 1
	l.restore(snapshot{index: 1, term: 1, data: st.encode()})
	m.adopt()
	m.startRaft()
}

// objects reports whether this node holds the founding up.
func (m *Machine) objects() bool {
	return m.log.hard.term == 0 && (m.now.Sub(m.born) < listenFor || m.objection() != "")
}
