package receiver

import (
	"errors"
	"maps"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/wire"
)

var errEntry = errors.New("the upstream's journal has an entry that this release cannot read")

// restoring is a stream as far as its entries have been read.
type restoring struct {
	*Stream
	keys container.FIFO[keyed] // They belong to the requests that have no outcome so far.
}

type keyed struct {
	seq     wire.Seq
	request idempotency.Request
}

// Restore takes the journal's entries, oldest first, before anything else.
func (m *Machine) Restore(e journal.Entry) error {
	m.opened = uint64(e.Position)
	r := wire.Read(e.Data)
	switch r.Byte() {
	case entryTicket:
		m.ticket = r.Ticket()
		for _, s := range m.restoring {
			s.answers.Release()
		}
		clear(m.restoring)
		m.notes = notes{}
	case entryNote:
		m.restoreNote(&r)
	case entryFact:
		if !m.keyLog.Restore(e.Data) {
			return errEntry
		}
		return nil
	case entryProgress:
		m.restoreProgress(&r)
	case entryKey:
		m.restoreKey(&r)
	case entryStream:
		m.restoreStream(&r, e.Version)
	default:
		r.Fail()
	}
	m.logged += len(e.Data)
	if !r.OK() {
		return errEntry
	}
	return nil
}

func (m *Machine) restoreKey(r *wire.Reader) {
	s := m.restoring[r.Uvarint()]
	if s == nil {
		r.Fail()
		return
	}
	s.keys.Push(keyed{r.Seq(), idempotency.ReadRequest(r, s.terminal)})
}

func (m *Machine) restoreStream(r *wire.Reader, version uint16) {
	var header wire.StreamHeader
	ending := Ending(r.Byte())
	r.Fill(header.Stream[:])
	header.Ticket = r.Ticket()
	terminal, name := r.Bytes(wire.MaxName), r.Bytes(wire.MaxKey)
	first, lastKey := r.Seq(), r.Bytes(wire.MaxKey)
	header.Acked = wire.Acked{Outcomes: r.Seq(), Events: r.Seq()}
	maybeRanThrough := r.Seq()

	number := header.Ticket.Number
	m.ticket = wire.Ticket{Incarnation: header.Ticket.Incarnation, Number: max(m.ticket.Number, number)}
	s := m.restoring[number]
	if s == nil {
		s = &restoring{Stream: m.newStream(header, string(terminal))}
		m.restoring[number] = s
	}
	s.header, s.ending, s.key, s.first, s.maybeRanThrough = header, ending, nil, first, maybeRanThrough
	if len(name) > 0 {
		s.key = &nameKey{name: string(name)}
	}
	s.lastKey = append(s.lastKey[:0], lastKey...)
	if version > 1 {
		s.use, s.reported, s.pushed = wire.Use(r.Byte()), r.Bool(), r.Uvarint()
		if owned := r.Bool(); owned && s.key != nil {
			s.key.owner = s.terminal
		}
	}
	s.answers.Free(header.Acked.Answers())
	for r.Len() > 0 {
		item := r.Bytes(wire.MaxItem)
		if len(item) == 0 {
			r.Fail()
			return
		}
		s.answers.Append(nil, item)
		if wire.IsOutcome(item) {
			s.started++
		}
	}
	if version == 1 { // It kept no count, so a name's starts from what its last stream has carried.
		s.pushed = uint64(s.answers.Have() - s.started)
	}
	for s.keys.Len() > 0 && s.keys.At(0).seq <= s.started {
		s.keys.Pop()
	}
	if ending != Live && len(name) == 0 {
		s.answers.Release()
		delete(m.restoring, number)
	}
}

// Restored ends the restoring, and returns the streams that the handler may know and
// that are live or have a name. Those whose end was never reported are also in Ended.
func (m *Machine) Restored() (used []*Stream) {
	for _, number := range slices.Sorted(maps.Keys(m.restoring)) {
		s, keys := m.restoring[number].Stream, &m.restoring[number].keys
		for keys.Len() > 0 && keys.At(0).seq <= s.maybeRanThrough {
			m.keys.Doubt(m.now, keys.Pop().request)
		}
		s.requests.Free(s.started)
		s.early.Free(s.started)
		s.written = s.answers.Have()
		if s.key != nil {
			m.addName(s)
		}
		if s.ending == Live {
			m.streams.Add(s.header.Stream, s)
			s.load.streams.Carry(1)
			m.countCaller(s)
		} else {
			s.link.Close()
		}
		if s.ending != Live && !s.reported {
			m.Ended.Push(s)
		}
		m.onSynced(pendingSync{stream: s, start: s.started, answers: s.written})
		if s.inUse() {
			used = append(used, s)
		}
	}
	if m.logged == 0 {
		m.writeID()
	}
	m.restoring, m.restoredTickets = nil, m.ticket.Number
	return used
}
