package quorum

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ErrChanging means that an earlier change of members has yet to be committed.
var ErrChanging = errors.New("another change of members is under way")

// onRoster tells the member and the driver who the nodes are. Those in the file
// are still listened to: one may have become leader while we were away.
func (m *Machine) onRoster() {
	var voters, others []string
	var addresses wire.Roster
	for _, s := range m.state.roster {
		addresses = append(addresses, s.address)
		if s.voter {
			voters = append(voters, s.name)
		} else {
			others = append(others, s.name)
		}
	}
	for _, n := range m.Config.Nodes {
		others = append(others, n.Name)
	}
	if len(voters) == 0 { // Without a log, the file stands.
		voters, others = others, nil
	}
	for _, s := range m.gossipedMembers {
		others, addresses = append(others, s.name), append(addresses, s.address)
	}
	m.SetMembers(voters, others)
	*m.Roster = addresses
}

// AddMember invites a node. Once it is heard it becomes a learner, and once it has
// caught up a voter. The roster shows when the invitation is committed.
func (m *Machine) AddMember(n config.Node) error {
	if err := m.mayChange(); err != nil {
		return err
	}
	r := m.state.roster
	for _, s := range r {
		switch {
		case s.name == n.Name:
			return fmt.Errorf("%s is a member already; if it has lost its state, remove it first", n.Name)
		case s.address == n.Address:
			return fmt.Errorf("%s is the address of %s; remove that member first", n.Address, s.name)
		}
	}
	if len(r) == config.MaxNodes {
		return fmt.Errorf("a quorum has at most %d members; remove one first", config.MaxNodes)
	}
	return m.change(pb.ConfChangeUpdateNode, 0, append(slices.Clone(r), rosterEntry{name: n.Name, address: n.Address}))
}

// RemoveMember takes a node off the roster, unless the rest could not go on.
func (m *Machine) RemoveMember(name string) error {
	if err := m.mayChange(); err != nil {
		return err
	}
	i := m.state.roster.named(name)
	if i < 0 {
		return fmt.Errorf("%s is not a member", name)
	}
	id, rest := m.state.roster[i].id, slices.Delete(slices.Clone(m.state.roster), i, i+1)
	voters, live := rest.conf().Voters, 1
	for _, voter := range voters {
		if m.live(voter) != nil {
			live++
		}
	}
	switch {
	case id == m.log.hard.id:
		return fmt.Errorf("%s is the primary; use switchover first", name)
	case !m.state.roster[i].voter:
	case len(voters) < 2:
		return fmt.Errorf("without %s one node would hold every request alone; add a member first", name)
	case 2*live <= len(voters):
		return fmt.Errorf("without %s only %d of %d voters would be up; remove one that is down", name, live, len(voters))
	}
	return m.change(pb.ConfChangeRemoveNode, id, rest)
}

func (m *Machine) mayChange() error {
	switch {
	case !m.Primary():
		return fmt.Errorf("%s is not the primary", m.Name)
	case m.changedAt > m.applied || m.beat.transferring:
		return ErrChanging
	}
	return nil
}

func (m *Machine) change(kind pb.ConfChangeType, id uint64, next roster) error {
	m.changedAt = m.log.last() + 1
	return m.raft.ProposeConfChange(confChange(kind, id, next))
}

func confChange(kind pb.ConfChangeType, id uint64, next roster) *pb.ConfChange {
	return &pb.ConfChange{Type: &kind, NodeId: &id, Context: next.appendTo(nil)}
}

// followMove records the address of one member that has moved, and reports whether there was any.
func (m *Machine) followMove() bool {
	for i, s := range m.state.roster {
		if h := m.heartbeatOf(s.id); h != nil && h.address != s.address {
			next := slices.Clone(m.state.roster)
			next[i].address = h.address
			_ = m.change(pb.ConfChangeUpdateNode, 0, next) // It is tried again.
			return true
		}
	}
	return false
}

// advanceMembers takes one member a step towards voting.
func (m *Machine) advanceMembers() {
	recent := m.recent
	m.recent = m.applied
	if m.mayChange() != nil || m.followMove() {
		return
	}
	for i, s := range m.state.roster {
		p := m.peers.Get(s.name)
		if s.voter || p == nil || m.live(p.id) != p {
			continue
		}
		next, kind := slices.Clone(m.state.roster), pb.ConfChangeAddNode
		switch {
		case s.id == 0 && m.isInvited(p, s):
			next[i].id, kind = p.id, pb.ConfChangeAddLearnerNode
		case s.id == p.id && m.match(p.id) >= max(recent, m.changedAt) && p.applied >= recent:
			next[i].voter = true
		default:
			continue
		}
		_ = m.change(kind, p.id, next) // It is tried again.
		return
	}
}

// isInvited reports whether p is the node that an invitation is for. The name is not
// enough: its last holder may run on at another address, or have died a moment ago.
// A removed id stays out, since messages to and from its last membership may be under way.
func (m *Machine) isInvited(p *peer, s rosterEntry) bool {
	return p.heardAt >= m.changedAt && m.Peer(p.name).Source == s.address.Addr() &&
		(p.incarnation == 0 || p.incarnation == m.state.incarnation) && m.state.roster.withID(p.id).id == 0 &&
		!slices.Contains(m.state.removed, p.id)
}

// match returns the last entry that a follower is known to hold.
func (m *Machine) match(id uint64) (match uint64) {
	m.raft.WithProgress(func(other uint64, _ raft.ProgressType, p tracker.Progress) {
		if other == id {
			match = p.Match
		}
	})
	return match
}
