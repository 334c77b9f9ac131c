package quorum

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Refound is the operator's word that no majority will come back. It makes a new quorum
// of this node's log, in which this node is the one voter and the others are invited.
func (m *Machine) Refound() error {
	if err := m.mayRefound(); err != nil {
		return err
	}
	m.consensus = consensus{applied: m.applied, safe: m.safe}
	for m.applied < m.log.last() && m.err == nil { // Any of these may have been committed.
		m.apply(m.log.slot(m.applied + 1).entry)
	}
	m.refound(m.state.roster, m.state.roster)
	return m.err
}

// awaitRestore makes a node that starts on a backup no member of anything, until finishRestore.
// It talks only to the nodes in its file, since the old hosts may be someone else's by now.
func (m *Machine) awaitRestore() {
	m.formerMembers, m.state.roster = m.state.roster, nil
	m.onRoster()
}

// finishRestore is called each beat. It makes a new quorum of a backup, with the members
// in the file, once it has listened for long enough to know that none of them has a log.
func (m *Machine) finishRestore() {
	if m.log.hard.fate != restored {
		return
	}
	for p := range m.peers.All() {
		if m.hears(p) && p.term != 0 {
			m.err = fmt.Errorf("this node was restored from a backup, but %s runs on a log of its own: if that is the state to keep, "+
				"empty this node's state directory; if not, stop every other node and empty theirs", p.name)
		}
	}
	if m.err != nil || m.Beats() <= uint64(2*m.Config.Failover.BackupMisses) {
		return
	}
	var members roster
	for _, n := range m.Config.Nodes {
		if n.Address.IsValid() { // Otherwise its name has no record yet, and it takes a `member add`.
			members = append(members, rosterEntry{name: n.Name, address: n.Address})
		}
	}
	m.consensus, m.log.hard.fate = consensus{applied: m.applied, safe: m.safe}, inUse
	m.refound(m.formerMembers, members)
}

// refound follows a log that may lack entries that were committed. So the new quorum has an
// incarnation of its own, and starts with a loss that holds the old backlog.
// All of it goes into one batch, so a crash leaves the old log or the new one.
func (m *Machine) refound(former, next roster) {
	l := &m.log
	missing := m.remembered
	if missing.Term == 0 {
		missing = wire.Progress{Quorum: m.state.incarnation, Term: l.hard.term}
	}
	l.hard.term, l.hard.vote = l.hard.term+1, 0
	m.keepOnlySelf(former, next)
	m.decree(pb.EntryNormal, m.lossEntry(missing))
	l.hard.commit = l.last()
	m.reincarnate()
	l.saveVote()
	m.startRaft()
}

func (m *Machine) mayRefound() error {
	switch {
	case m.Standing() == report.Outsider:
		return fmt.Errorf("%s has no log of this quorum: name a node that has kept its state", m.Name)
	case m.leading() || m.live(m.soft.Lead) != nil:
		return errors.New("the quorum has a primary: use `member remove` and `member add`")
	case m.quiet <= 2*m.Config.Failover.BackupMisses:
		return ErrPending // It has yet to hear who else is left.
	case !m.state.whole() || !m.backend.matchesLog():
		return fmt.Errorf("%s was still copying the log, and lacks part of the backlog: name another node, or found a new quorum", m.Name)
	}
	var voters, up, voting int
	for _, s := range m.state.roster {
		h := m.heartbeatOf(s.id)
		if h != nil && h.last.after(m.log.lastID()) {
			return fmt.Errorf("%s has more of the log than %s: recover from that node", s.name, m.Name)
		}
		if !s.voter {
			continue
		}
		voters++
		if h != nil {
			up++
		}
		if h != nil && h.votes {
			voting++
		}
	}
	if up == voters || 2*voting > voters {
		return errors.New("enough voters are up to elect a primary: see `status`")
	}
	return nil
}

// whole reports whether the log has every request that the streams are not done with.
// A node that began from a snapshot lacks some until it has caught up.
func (st *state) whole() bool {
	for _, s := range slices.AppendSeq(slices.Collect(st.streams.All()), st.letters.All()) {
		have := s.done.Outcomes
		for _, r := range s.runs {
			if r.first <= have+1 {
				have = r.last
			}
		}
		if have < s.last {
			return false
		}
	}
	return true
}

// decree appends and applies an entry that no majority has agreed to.
func (m *Machine) decree(kind pb.EntryType, data []byte) {
	e := &pb.Entry{Index: new(m.log.last() + 1), Term: new(m.log.hard.term), Type: &kind, Data: data}
	m.log.append(e)
	m.apply(e)
}

// keepOnlySelf changes one member at a time, which is how those who copy the log must apply it.
func (m *Machine) keepOnlySelf(former, others roster) {
	self := rosterEntry{name: m.Name, address: m.beat.address, id: m.log.hard.id, voter: true}
	var next roster
	for _, s := range others {
		next = append(next, rosterEntry{name: s.name, address: s.address})
	}
	if i := next.named(m.Name); i >= 0 {
		next[i] = self
	} else {
		next = append(next, self) // The end of the log had removed it.
	}
	decree := func(kind pb.ConfChangeType, id uint64) {
		data, err := proto.Marshal(confChange(kind, id, next))
		if err != nil {
			panic(err)
		}
		m.decree(pb.EntryConfChange, data)
	}
	decree(pb.ConfChangeAddNode, self.id)
	for _, s := range former {
		if s.id != 0 && s.id != self.id {
			decree(pb.ConfChangeRemoveNode, s.id)
		}
	}
}

// lossEntry detaches every stream from its terminal, and holds it. A service's streams need
// no holding: whatever their requests have done since is lost with the log.
func (m *Machine) lossEntry(missing wire.Progress) []byte {
	entry := []byte{entrySync}
	if m.state.backend != inService {
		entry = (&op{kind: opLoss, seq: wire.Seq(m.state.opened), data: missing.AppendTo(nil)}).appendTo(entry)
	}
	for s := range m.state.streams.All() {
		entry = (&op{kind: opDetach, stream: s.id}).appendTo(entry)
	}
	return entry
}

// reincarnate changes the log's base too, so that a new member never takes itself for one of the old.
func (m *Machine) reincarnate() {
	var st state
	base := m.log.base
	if !st.decode(base.data) {
		m.err = errUnreadable
	}
	st.incarnation = m.Rand.Uint64() | 1
	base.data = st.encode()
	m.log.compact(base)
	m.state.incarnation, m.snapshots = st.incarnation, nil
}
