package receiver

import (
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
}

// identify fills in what a probe reply says of the journal.
func (m *Machine) identify(r *wire.ProbeReply) {
	r.Identified = m.opts.AwaitVerdict && m.idBatch == 0
	if r.Identified && m.store.lasts() {
		r.Journal = wire.JournalID(m.ticket.Incarnation)
	}
}

// onVerdict takes a probe of the primary's. Its verdict counts only if it is about this run.
func (m *Machine) onVerdict(p *wire.Probe) {
	if p.Echo == m.nodes.challenge && p.Verdict != wire.JournalUnchecked && p.Verdict != m.verdict {
		m.verdict, m.learned = p.Verdict, true
	}
}

// unvouched reports whether d could repeat what a lost journal knew of.
func (m *Machine) unvouched(d *Delivery) bool {
	return m.verdict != wire.JournalAccepted && (d.Kind == wire.Claim || d.Kind == wire.Run && d.Once)
}

// awaitsVerdict reports whether an unvouched request waits, and is not rejected. Nobody
// could send a hand-over again, so it waits for the operator too.
func (m *Machine) awaitsVerdict(d *Delivery) bool {
	return m.verdict != wire.JournalReplaced || d.Use == wire.HandedOver
}
