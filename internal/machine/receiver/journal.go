package receiver

import (
	"errors"
	"maps"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// JournalOptions describe the upstream's entries. docs/protocol.md has the format.
var JournalOptions = journal.Options{Format: "understudy upstream", Version: 1}

const (
	entryTicket = 1 // The last ticket issued.
	entryStream = 2 // A stream's state, and its answers since its last entry.
)

// A journalled upstream makes three things durable before they take effect: a
// stream before its ticket goes out, "may have started up to n" before request n
// reaches the handler, and an answer before it is confirmed. Without a journal
// the same steps happen, at once.
type journalState struct {
	// Batch is for the driver to submit after each Advance.
	Batch journal.Batch

	dirty     container.FIFO[*Stream]
	unsynced  container.FIFO[pendingSync]
	logged    int // Bytes since the last checkpoint.
	restoring map[uint64]*Stream
}

// A pendingSync is what a stream may do once a batch is durable.
type pendingSync struct {
	batch          journal.Number
	stream         *Stream
	start, answers wire.Seq
}

// changed is called when s has news for the journal.
func (m *Machine) changed(s *Stream) {
	if !m.opts.Journal {
		m.onSynced(pendingSync{stream: s, start: s.requests.Have(), answers: s.answers.Have()})
	} else if !s.isDirty {
		s.isDirty = true
		m.dirty.Push(s)
	}
}

func (m *Machine) onSynced(g pendingSync) {
	s := g.stream
	if s.opener != wire.Everyone {
		m.sendNotice(wire.KindOpened, wire.Notice{StreamHeader: s.header, Return: s.opener})
		s.opener = wire.Everyone
	}
	s.mayStart = g.start
	if g.answers > s.mayConfirm {
		s.mayConfirm = g.answers
		s.link.Offer(g.answers)
	}
	m.schedule(s)
}

// Durable tells the machine that its batches up to n are on disk.
func (m *Machine) Durable(n journal.Number) {
	for m.unsynced.Len() > 0 && m.unsynced.At(0).batch <= n {
		m.onSynced(m.unsynced.Pop())
	}
}

// Settled reports whether every delivery is answered, and every answer durable.
func (m *Machine) Settled() bool {
	return m.running == 0 && m.dirty.Len() == 0 && m.unsynced.Len() == 0
}

func (m *Machine) writeDirty() {
	for m.dirty.Len() > 0 {
		s := m.dirty.Pop()
		s.isDirty = false
		m.write(s, s.written, s.requests.Have())
		m.unsynced.Push(pendingSync{m.Batch.Number(), s, s.requests.Have(), s.answers.Have()})
	}
	// The state is written again only after several times its size, which bounds
	// both the cost of that and the time to restart.
	if m.logged > max(m.env.Config.Limits.QueueBytes/4, 4*m.answers.Used()) {
		m.checkpoint(func(s *Stream) wire.Seq { return s.requests.Have() })
	}
}

// Stop adds the last entries of a clean stop, which say exactly what has started.
// Nothing may be called after it.
func (m *Machine) Stop() { m.checkpoint(func(s *Stream) wire.Seq { return s.started }) }

func (m *Machine) checkpoint(mayStart func(*Stream) wire.Seq) {
	m.Batch.Checkpoint()
	m.Batch.End(m.ticket.AppendTo(append(m.Batch.Begin(), entryTicket)))
	for s := range m.streams.All() {
		m.write(s, 0, mayStart(s))
	}
	for s := range m.names.All() {
		if s.ending != Live {
			m.write(s, 0, 0)
		}
	}
	m.logged = 0
}

// write adds an entry with the answers after the given one.
func (m *Machine) write(s *Stream, after, mayStart wire.Seq) {
	name := ""
	if m.holdsName(s) {
		name = s.name
	}
	if s.ending != Live {
		mayStart = s.started
	}
	before := m.Batch.Size()
	b := append(append(m.Batch.Begin(), entryStream, byte(s.ending)), s.header.Stream[:]...)
	b = wire.AppendBytes(wire.AppendBytes(s.header.Ticket.AppendTo(b), s.terminal), name)
	b = wire.AppendBytes(wire.AppendUvarint(b, s.first), s.lastKey)
	b = wire.AppendUvarint(wire.AppendUvarint(b, s.header.Acked.Outcomes), s.header.Acked.Events)
	b = wire.AppendUvarint(b, max(mayStart, s.maybeRanThrough))
	if s.ending == Live || name != "" {
		for seq := max(after, s.answers.Base()) + 1; seq <= s.answers.Have(); seq++ {
			b = wire.AppendBytes(b, s.answers.Item(seq))
		}
	}
	m.Batch.End(b)
	s.written, s.freed = s.answers.Have(), 0
	m.logged += m.Batch.Size() - before
}

var errEntry = errors.New("the upstream's journal has an entry that this release cannot read")

// Restore takes the journal's entries, oldest first, before anything else.
func (m *Machine) Restore(e journal.Entry) error {
	r := wire.Read(e.Data)
	switch r.Byte() {
	case entryTicket:
		m.ticket = r.Ticket()
	case entryStream:
		m.restoreStream(&r)
	default:
		r.Fail()
	}
	m.logged += len(e.Data)
	if !r.OK() {
		return errEntry
	}
	return nil
}

func (m *Machine) restoreStream(r *wire.Reader) {
	var header wire.StreamHeader
	ending := Ending(r.Byte())
	r.Fill(header.Stream[:])
	header.Ticket = r.Ticket()
	terminal, name := r.Bytes(wire.MaxName), r.Bytes(wire.MaxKey)
	first, lastKey := r.Seq(), r.Bytes(wire.MaxKey)
	header.Acked = wire.Acked{Outcomes: r.Seq(), Events: r.Seq()}
	doubtful := r.Seq()

	serial := header.Ticket.Number
	m.ticket = wire.Ticket{Incarnation: header.Ticket.Incarnation, Number: max(m.ticket.Number, serial)}
	s := m.restoring[serial]
	if s == nil {
		s = m.newStream(header, string(terminal))
		m.restoring[serial] = s
	}
	s.header, s.ending, s.name, s.first, s.maybeRanThrough = header, ending, string(name), first, doubtful
	s.lastKey = append(s.lastKey[:0], lastKey...)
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
	if ending != Live && len(name) == 0 {
		s.answers.Release()
		delete(m.restoring, serial)
	}
}

// Restored ends the restoring, and returns the streams that have answered a request
// and can still be sent events.
func (m *Machine) Restored() (used []*Stream) {
	for _, serial := range slices.Sorted(maps.Keys(m.restoring)) {
		s := m.restoring[serial]
		s.requests.Free(s.started)
		s.early.Free(s.started)
		s.written = s.answers.Have()
		if s.name != "" {
			m.names.Add(s.name, s)
		}
		if s.ending == Live {
			m.streams.Add(s.header.Stream, s)
		} else {
			s.link.Close()
		}
		m.onSynced(pendingSync{stream: s, start: s.started, answers: s.written})
		if s.started > 0 { // Or its first request may be a claim, whose answer no event may precede.
			used = append(used, s)
		}
	}
	m.restoring = nil
	return used
}
