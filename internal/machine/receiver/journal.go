package receiver

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/wire"
)

// JournalOptions describe the upstream's entries. format.go has the format.
var JournalOptions = journal.Options{Format: "understudy upstream", Version: 2}

const (
	// entryTicket has the last ticket issued. It begins a checkpoint, which replaces
	// every stream and note before it.
	entryTicket   = 1
	entryStream   = 2               // It has a stream's state, and its answers since its last entry.
	entryFact     = facts.EntryType // It has a fact about an idempotency key.
	entryKey      = 4               // It has the idempotency key of a request that may start.
	entryProgress = 5               // It has how far a quorum has come.
	entryNote     = 6               // It has the note of a name that was freed.
)

// A store is where a machine keeps its streams.
type store interface {
	// changed is called when a stream has more requests or answers, or has ended.
	changed(s *Stream)
	// flush is called once in each Advance.
	flush()
	// lasts reports whether the streams outlive the process.
	lasts() bool
}

// volatile keeps streams in memory alone, so each change takes effect at once.
type volatile struct{ m *Machine }

func (v volatile) flush()      {}
func (v volatile) lasts() bool { return false }

func (v volatile) changed(s *Stream) {
	s.freed = 0
	v.m.onSynced(pendingSync{stream: s, start: s.requests.Have(), answers: s.answers.Have()})
}

// durable lets a change take effect once it is on disk.
type durable struct{ m *Machine }

func newDurable(m *Machine) durable {
	m.restoring = map[uint64]*restoring{}
	m.keyLog = facts.NewLog(&m.Batch, m.opts.Origin, m.opts.Started, m.keys)
	m.keys.Record = m.keyLog.Add
	return durable{m}
}

func (d durable) flush()      { d.m.writeDirty() }
func (d durable) lasts() bool { return true }

func (d durable) changed(s *Stream) {
	if !s.isDirty {
		s.isDirty = true
		d.m.dirty.Push(s)
	}
}

// A journalled upstream makes three things durable before they take effect: a
// stream before its ticket goes out, "may have started up to n" before request n
// reaches the handler, and an answer before it is confirmed. Without a journal
// the same steps happen, at once.
type journalState struct {
	// Batch is for the driver to submit after each Advance.
	Batch journal.Batch

	dirty     container.FIFO[*Stream]
	unsynced  container.FIFO[pendingSync]
	logged    int // It counts the streams' bytes since the last checkpoint.
	keyLog    *facts.Log
	restoring map[uint64]*restoring
}

// A pendingSync is what a stream may do once a batch is durable.
type pendingSync struct {
	batch          journal.Number
	stream         *Stream
	start, answers wire.Seq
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
	m.keyLog.Durable(n)
	m.onIDDurable(n)
	m.onProgressDurable(n)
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
	if m.keyLog.Outgrown(m.logged, max(m.env.Config.Limits.QueueBytes/4, 4*m.answers.Used())) {
		m.checkpoint(func(s *Stream) wire.Seq { return s.requests.Have() })
	}
	m.keyLog.Advance(m.now)
}

// Stop adds the last entries of a clean stop, which say exactly what has started.
// Nothing may be called after it.
func (m *Machine) Stop() {
	m.checkpoint(func(s *Stream) wire.Seq { return s.started })
	m.keyLog.Advance(m.now)
}

func (m *Machine) checkpoint(mayStart func(*Stream) wire.Seq) {
	m.keyLog.Compact()
	m.writeState(mayStart)
}

// writeState adds all but the idempotency keys.
func (m *Machine) writeState(mayStart func(*Stream) wire.Seq) {
	m.writeTicket()
	m.writeNotes()
	m.writeProgress()
	for s := range m.streams.All() {
		s.keysWritten = 0
		m.write(s, 0, mayStart(s))
	}
	for s := range m.names.All() {
		if s.ending != Live {
			m.write(s, 0, 0)
		}
	}
	m.logged = 0
}

func (m *Machine) writeTicket() { m.Batch.End(m.ticket.AppendTo(append(m.Batch.Begin(), entryTicket))) }

// write adds an entry with the answers after the given one.
func (m *Machine) write(s *Stream, after, mayStart wire.Seq) {
	name := ""
	if m.holdsName(s) {
		name = s.key.name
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
	b = wire.AppendUvarint(wire.AppendBool(append(b, byte(s.use)), s.reported), s.pushed)
	b = wire.AppendBool(b, name != "" && s.key.owner != "")
	if s.ending == Live || name != "" {
		for seq := max(after, s.answers.Base()) + 1; seq <= s.answers.Have(); seq++ {
			b = wire.AppendBytes(b, s.answers.Item(seq))
		}
	}
	m.Batch.End(b)
	m.writeKeys(s, mayStart)
	s.written, s.freed = s.answers.Have(), 0
	m.logged += m.Batch.Size() - before
}

// writeKeys adds the idempotency keys of the requests that the stream's entry lets
// start. Each attempt is a fact of its own, but no request waits for that to be synced.
func (m *Machine) writeKeys(s *Stream, mayStart wire.Seq) {
	var q wire.Request
	for seq := max(s.keysWritten, s.started) + 1; seq <= mayStart; seq++ {
		if item := s.requests.Item(seq); wire.IsOnce(item) && q.Decode(item) && q.Kind == wire.Run {
			b := wire.AppendUvarint(append(m.Batch.Begin(), entryKey), s.header.Ticket.Number)
			r, _ := m.describe(s, seq, &q)
			m.Batch.End(r.AppendTo(wire.AppendUvarint(b, seq)))
		}
	}
	s.keysWritten = max(s.keysWritten, mayStart)
}
