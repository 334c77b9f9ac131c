package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
)

// shares divides the quorum's limits among the terminals. Only a leader admits anything,
// so each works the accounts out from the state, and they are in no snapshot. They also
// count what it has proposed.
type shares struct{ streamLimit, backlogLimit, letterLimit *share.Limit }

// accounts are those of one stream's terminal.
type accounts struct{ streams, backlog, letters share.Account }

func (l *leader) accountsOf(terminal []byte) *accounts {
	name := string(terminal)
	return &accounts{l.streamLimit.For(name), l.backlogLimit.For(name), l.letterLimit.For(name)}
}

// openAccounts charges each terminal for the backlog and the dead letters that a new leader finds.
func (l *leader) openAccounts() {
	cfg, st := l.m.Config, &l.m.state
	l.shares = shares{share.Count(cfg.Limits.Streams), share.Bytes(cfg.Quorum.BacklogBytes), share.Count(l.m.maxLetters)}
	open := func(s *stream) {
		s.accounts = l.accountsOf(s.terminal)
		for _, r := range s.runs {
			s.accounts.backlog.Carry(r.weight())
		}
	}
	for s := range st.letters.All() {
		open(s)
		s.accounts.letters.Carry(1)
	}
	for s := range st.streams.All() {
		if s.letter == nil {
			open(s)
		}
	}
}

func (st *state) addLetter(s *stream) {
	st.letters.Add(s.id, s)
	if s.accounts != nil {
		s.accounts.letters.Add(1)
	}
}

// removeLetter does nothing for a stream that is no dead letter.
func (st *state) removeLetter(s *stream) {
	if st.letters.Get(s.id) != nil && s.accounts != nil {
		s.accounts.letters.Add(-1)
	}
	st.letters.Remove(s.id)
}

// AtShare lists the terminals that hold all that they may of one of a primary's limits.
func (m *Machine) AtShare() []wire.AtShare {
	if !m.Primary() {
		return nil
	}
	l := m.leader
	return slices.Concat(l.streamLimit.AtShare(wire.LimitStreams), l.backlogLimit.AtShare(wire.LimitBacklog),
		l.letterLimit.AtShare(wire.LimitDeadLetters), l.incoming.AllAtShare(wire.LimitAnswerBytes))
}
