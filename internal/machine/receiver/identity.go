package receiver

import (
	"cmp"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// identity is how the journal stands with the nodes. An upstream cannot tell a first
// start from one after the loss of its journal, but the nodes can. So it tells them its
// journal's id, which is the incarnation of its tickets, and runs nothing that depends
// on its past until the primary has given a verdict.
type identity struct {
	verdict wire.Verdict
	// idBatch is the batch that holds a new journal's id, until it is durable. An id that
	// a crash could still take is not told, since the nodes would miss it afterwards.
	idBatch journal.Number

	// A journal from a backup keeps its id, so the nodes are told how long it is too.
	opened          uint64 // It had so many entries at the start.
	synced, syncing length
	lastDurable     journal.Number
	// The streams that came from the journal have tickets up to this number. They wait until
	// the primary has heard how long it is, since their requests may have run in its lost end.
	restoredTickets uint64
	measured        bool
}

// A length is the entries that this run has added, all of which are durable once the batch is.
type length struct {
	added journal.Mark
	batch journal.Number
}

// Verdict returns what the primary has said of the journal.
func (m *Machine) Verdict() wire.Verdict { return m.verdict }

// writeID starts a journal that has no entries with its id.
func (m *Machine) writeID() {
	m.writeTicket()
	m.idBatch = m.Batch.Number()
}

func (m *Machine) onIDDurable(n journal.Number) {
	if n >= m.idBatch {
		m.idBatch = 0
	}
	m.lastDurable = n
}

// identify fills in what a probe reply says of the journal.
func (m *Machine) identify(r *wire.ProbeReply) {
	r.Identified = m.opts.AwaitVerdict && m.idBatch == 0
	if r.Identified && m.store.lasts() {
		r.Journal = wire.JournalID(m.ticket.Incarnation)
		r.Opened, r.Entries = m.opened, m.opened+uint64(m.addedDurably())
	}
}

// addedDurably measures the journal as often as it is asked, so it may be one call behind.
func (m *Machine) addedDurably() journal.Mark {
	if m.syncing.batch <= m.lastDurable {
		m.synced, m.syncing = m.syncing, length{m.Batch.Mark(), m.Batch.Number()}
		if m.Batch.Empty() {
			m.syncing.batch--
		}
	}
	if m.syncing.batch <= m.lastDurable {
		m.synced = m.syncing
	}
	return m.synced.added
}

// onVerdict takes a probe of the primary's. Its verdict counts only if it is about this run.
func (m *Machine) onVerdict(p *wire.Probe) {
	if p.Echo != m.nodes.challenge {
		return
	}
	verdict := cmp.Or(p.Verdict, m.verdict)
	if verdict == wire.JournalRestored {
		verdict = wire.JournalReplaced
		m.endRestoredStreams()
	}
	m.learned = m.learned || verdict != m.verdict || !m.measured
	m.verdict, m.measured = verdict, true
}

func (m *Machine) endRestoredStreams() {
	if m.restoredTickets == 0 {
		return
	}
	for s := range m.streams.All() {
		if s.header.Ticket.Number <= m.restoredTickets {
			m.end(s, Expired)
		}
	}
	m.restoredTickets = 0
}

// unvouched reports whether d could repeat what a lost journal knew of.
func (m *Machine) unvouched(d *Delivery) bool {
	if m.verdict == wire.JournalAccepted {
		return false
	}
	return d.Kind == wire.Claim || d.Kind == wire.Run && d.Once || !m.measured && d.Stream.header.Ticket.Number <= m.restoredTickets
}

// awaitsVerdict reports whether an unvouched request waits, and is not rejected. Nobody
// could send a hand-over again, so it waits for the operator too.
func (m *Machine) awaitsVerdict(d *Delivery) bool {
	return m.verdict != wire.JournalReplaced || d.Use == wire.HandedOver
}
