package quorum

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// witness is the leader's use of the upstream as a witness to the quorum's history.
// A request goes only once the upstream remembers the entry that allowed it to go.
// So a backup either knows that the request may have run, or lacks that entry and
// is found out.
type witness struct {
	witnessed   uint64        // This is the last entry that the upstream remembers of this term.
	replaces    wire.Progress // The upstream remembers this from before, and our history has it.
	challenge   wire.Challenge
	foreign     bool   // It remembers something that our history lacks.
	lossPending bool   // An opLoss is proposed.
	inherited   uint64 // Earlier leaders issued the tickets up to this number.

	unwitnessed container.FIFO[*leaderStream]
}

// proposeTerm gives a new term its random name, in the entry after Raft's own.
func (m *Machine) proposeTerm() {
	term := wire.Progress{Quorum: m.state.incarnation, Term: m.log.hard.term, Leader: m.Rand.Uint64() | 1}
	first := op{kind: opLead, flag: m.lossyTerm == m.log.hard.term, data: term.AppendTo(nil)}
	m.servesAt = m.log.last()
	data := first.appendTo([]byte{entrySync})
	if m.raft.Propose(data) != nil { // Only a leader that was removed is refused.
		return
	}
	m.servesAt++
	if first.flag {
		m.lossNotice = &pb.Entry{Index: new(m.servesAt), Term: new(term.Term), Data: data}
	}
}

// addLossNotice keeps Raft's first entry of a lossy term from travelling without the opLead. That
// entry ends a node's recovery, so no later leader would know that there had been a loss.
func (m *Machine) addLossNotice(message *pb.Message) {
	notice, n := m.lossNotice, len(message.Entries)
	if n > 0 && notice.GetTerm() == message.GetTerm() && notice.GetIndex() == message.Entries[n-1].GetIndex()+1 {
		message.Entries = append(message.Entries[:n:n], notice)
	}
}

// progress returns the point in its history that a primary has reached.
func (m *Machine) progress() (p wire.Progress) {
	if n := len(m.state.terms); n > 0 {
		p = m.state.terms[n-1]
		p.Index = m.safe
	}
	return p
}

func (m *Machine) sendProbe() {
	p := wire.Probe{Epoch: m.epoch()}
	if m.Primary() {
		p.Progress, p.Replaces = m.progress(), m.leader.replaces
	}
	m.probeDue = false
	m.upstream.Send(p)
}

// onRemembered judges what a probe reply says that the upstream remembers.
func (l *leader) onRemembered(p wire.Progress, challenge wire.Challenge) {
	wasForeign := l.foreign
	l.witnessed, l.foreign = 0, !l.m.state.knows(p)
	switch {
	case l.foreign:
		l.proposeLoss(p)
	case p.Leader == l.m.progress().Leader:
		l.witnessed = p.Index
	case p != l.replaces || challenge != l.challenge || wasForeign:
		l.replaces, l.challenge = p, challenge
		l.m.probeDue = true
	}
	for l.unwitnessed.Len() > 0 {
		s := l.unwitnessed.Pop()
		s.isUnwitnessed = false
		l.notify(s)
	}
}

// witnessedLimit returns the last request that the upstream's memory allows to go.
func (l *leader) witnessedLimit(s *leaderStream) wire.Seq {
	// While a loss stands, the upstream keeps its old memory and new streams go without.
	if s.boundAt <= l.witnessed || l.foreign && l.m.state.lost() {
		s.allowed = s.sendLimit
	} else {
		enqueue(&l.unwitnessed, s, &s.isUnwitnessed)
	}
	return s.allowed
}

// proposeLoss also detaches the streams that will be held, so that their terminals
// go on with new ones. A leader that is merely deposed can commit none of this.
func (l *leader) proposeLoss(missing wire.Progress) {
	if l.lossPending || l.m.state.lost() {
		return
	}
	l.lossPending = true
	l.add(&op{kind: opLoss, seq: wire.Seq(l.inherited), data: missing.AppendTo(nil)})
	for s := range l.m.state.streams.All() {
		l.finishClosing(s.led)
		if s.ticketNumber <= l.inherited && !s.led.detaching {
			l.detach(s.led)
		}
	}
}

// onLoss drops the requests that held streams have loaded, since they now need the flag.
func (l *leader) onLoss() {
	l.lossPending = false
	for s := range l.m.state.streams.All() {
		if l.m.state.holds(s) {
			s.led.dropLink()
		}
	}
	l.notifyAll()
}

// lostState says what waits for an operator's word on this node, if anything.
func (m *Machine) lostState() string {
	if m.Primary() {
		return m.state.describeLoss()
	}
	return m.describeRefusal()
}

// logLostState reports a cause once, when it arises.
func (m *Machine) logLostState() {
	cause := m.lostState()
	if cause != "" && cause != m.loggedLoss {
		m.Events.Push(report.Event{Kind: report.KindLostState, Member: m.Name, Reason: cause})
	}
	m.loggedLoss = cause
}

// Accept is the operator's word that the state is lost for good. A primary returns
// ErrPending until that is committed.
func (m *Machine) Accept() error {
	if m.Primary() && m.state.lost() {
		m.leader.add(&op{kind: opAccept})
		return ErrPending
	}
	m.foundingAccepted = m.foundingAccepted || m.describeRefusal() != ""
	return nil
}
