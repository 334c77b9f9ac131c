package quorum

import (
	"errors"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

var (
	errUnreadable = errors.New("the quorum's log has a record that this release cannot read: run the release that the other nodes run")
	errDisordered = errors.New("the quorum's log does not add up: move the state directory away, and replace this member")
)

// Recover rebuilds the node from its journal, which it reads but does not keep.
func (m *Machine) Recover(from *journal.Log) (err error) {
	l := &m.log
	if err := l.load(from); err != nil {
		return err
	}
	if l.hard.fate == superseded {
		return errSuperseded
	}
	if err := m.backend.start(); err != nil {
		return err
	}
	if l.base.index > 0 {
		m.adopt()
	}
	reader := from.NewReader()
	defer func() { err = errors.Join(err, reader.Close()) }()
	for index := l.base.index + 1; index <= l.last() && m.err == nil; index++ {
		record, err := reader.Read(l.slot(index).position)
		if err != nil {
			return err
		}
		r := wire.Read(record.Data[1:])
		if e := readEntry(&r); index <= l.hard.commit {
			m.apply(e)
		} else {
			e.Data, l.slot(index).entry = slices.Clone(e.Data), e
		}
	}
	l.evicted = m.applied
	if l.hard.fate == restored {
		m.awaitRestore()
	}

	h := &l.hard
	for h.id == 0 {
		h.id = m.Rand.Uint64() >> 1 // Raft keeps the highest for itself.
	}
	if h.memory && h.term > 0 && from.LastStop() == journal.Crashed {
		// The leader takes us to hold all that we acknowledged, and only a new term
		// makes it look again.
		h.lossTerm, h.term, h.vote = h.term, h.term+1, 0
	}
	h.clock.restart()
	h.memory = m.Config.Quorum.Ack == config.AckMemory
	l.saveVote()
	m.startRaft()
	return m.err
}

// load finds the latest snapshot and hard state, and where the entries lie.
func (l *log) load(from *journal.Log) error {
	var base snapshot
	err := from.Replay(func(record journal.Entry) error {
		r := wire.Read(record.Data)
		switch r.Byte() {
		case recordHard:
			l.hard = readHard(&r)
		case recordSnapshot:
			base = readSnapshot(&r)
		case recordReport:
			report := readCallReport(&r)
			report.outcome.Answer = slices.Clone(report.outcome.Answer)
			l.reports = append(l.reports, report)
		case recordEntry:
			e := readEntry(&r)
			if len(l.slots) == 0 { // The snapshot may come later.
				l.base.index = e.GetIndex() - 1
			}
			if e.GetIndex() <= l.base.index || e.GetIndex() > l.last()+1 {
				return errDisordered
			}
			l.place(e, record.Position)
		default:
			r.Fail()
		}
		if !r.OK() {
			return errUnreadable
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(l.slots) > 0 && base.index != l.base.index {
		return errDisordered
	}
	l.base = base
	if l.hard.commit < base.index || l.hard.commit > l.last() {
		return errDisordered
	}
	_, l.added.next = from.Bounds()
	l.synced = l.added
	return nil
}
