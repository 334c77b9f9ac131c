package quorum

import (
	"fmt"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxTerms bounds the terms that the state lists.
	maxTerms = 256
	// lostTickets is more tickets than a quorum could have issued since its backup.
	lostTickets = 1 << 40
)

// history lets a leader tell whether what the upstream remembers is this quorum's
// past. If it is not, the nodes were restored from a backup, or founded anew.
type history struct {
	// terms has the latest terms that had a leader. Index is the first entry of each.
	terms []wire.Progress
	// missing is what the upstream remembered and this quorum lacks, until an operator accepts that.
	missing wire.Progress
	// heldThrough is the ticket number of the last stream that waits for the operator.
	heldThrough uint64
	accepted    wire.Progress // An operator last accepted this as missing.
	removed     []uint64      // These ids have been members, and never will be again.
}

func (h *history) appendHistory(b []byte) []byte {
	b = wire.AppendUvarint(b, len(h.terms))
	for _, t := range h.terms {
		b = t.AppendTo(b)
	}
	b = h.accepted.AppendTo(wire.AppendUvarint(h.missing.AppendTo(b), h.heldThrough))
	b = wire.AppendUvarint(b, len(h.removed))
	for _, id := range h.removed {
		b = wire.AppendUvarint(b, id)
	}
	return b
}

func readHistory(r *wire.Reader) (h history) {
	for range r.UpTo(maxTerms) {
		h.terms = append(h.terms, r.Progress())
	}
	h.missing, h.heldThrough, h.accepted = r.Progress(), r.Uvarint(), r.Progress()
	for range r.UpTo(r.Len()) {
		h.removed = append(h.removed, r.Uvarint())
	}
	return h
}

// beginTerm takes the opLead at index, which follows Raft's own first entry of the term.
func (h *history) beginTerm(term wire.Progress, index uint64) {
	term.Index = index - 1
	h.terms = append(h.terms[max(0, len(h.terms)+1-maxTerms):], term)
}

// predecessor returns the incarnation that this quorum was recovered from, or zero.
func (st *state) predecessor() uint64 {
	for _, t := range slices.Backward(st.terms) {
		if t.Quorum != st.incarnation {
			return t.Quorum
		}
	}
	return 0
}

// knows reports whether p is no sign of lost state.
func (st *state) knows(p wire.Progress) bool {
	if p.Term == 0 || p == st.accepted {
		return true
	}
	if p.Quorum != st.incarnation {
		return false
	}
	i := slices.IndexFunc(st.terms, func(t wire.Progress) bool { return t.Leader == p.Leader })
	if i < 0 {
		return len(st.terms) == maxTerms && p.Term < st.terms[0].Term // It is too old to judge.
	}
	return i == len(st.terms)-1 || p.Index < st.terms[i+1].Index
}

// noteLoss holds the streams that may date from before the loss. Any of their requests
// may have run since, and so may any dead letter.
func (st *state) noteLoss(missing wire.Progress, through uint64) {
	st.missing, st.heldThrough = missing, through
	st.opened += lostTickets // Terminals that hold the lost tickets are now refused.
	for s := range st.streams.All() {
		if st.holds(s) {
			s.maybeRanThrough = max(s.maybeRanThrough, s.last)
		}
	}
	for s := range st.letters.All() {
		s.letter.mayHaveRun = true
	}
}

func (h *history) acceptLoss() {
	if h.lost() {
		h.accepted, h.missing = h.missing, wire.Progress{}
	}
}

func (h *history) lost() bool { return h.missing.Term != 0 }

// holds reports whether a stream's delivery waits for an operator.
func (h *history) holds(s *stream) bool { return h.lost() && s.ticketNumber <= h.heldThrough }

// describeLoss names the cause, or returns nothing if there is no loss.
func (st *state) describeLoss() string {
	const recovered = "the quorum was recovered from one node's disk or from a backup, which may lack the last requests that were accepted; " +
		"the old backlog is held, because it may have run"
	switch {
	case !st.lost():
		return ""
	case st.backend == inConnector:
		return recovered + ", and named streams and idempotency keys are refused"
	case st.missing.Quorum == st.predecessor():
		return recovered
	case st.missing.Quorum != st.incarnation:
		return fmt.Sprintf("the upstream has served another quorum (%016x; this is %016x), whose backlog may be stranded in other state directories; "+
			"any older backlog of this one is held", st.missing.Quorum, st.incarnation)
	}
	return fmt.Sprintf("the quorum's log lacks entry %d of term %d, which the upstream has seen, so its state was restored from a backup; "+
		"the old backlog is held, because it may have run", st.missing.Index, st.missing.Term)
}

var refusedAfterLoss = []byte("the quorum was recovered or restored, and may have forgotten requests that ran, so named streams and idempotency keys are refused: " +
	"run `understudy accept` to go on without what it knew")

// applyLoss rejects a request that could repeat one that the log has lost, or reports false if it must wait.
// With a connector, names and keys are in the log. Nobody could send a hand-over again, so it waits.
func (t *toConnector) applyLoss(s *leaderStream, q *wire.Request) bool {
	mayRepeat := q.Kind == wire.Claim || q.Kind == wire.Run && q.Once && !t.m.Config.Connector.Deduplicates
	if !mayRepeat || !t.m.state.lost() {
		return true
	}
	*q = wire.Request{Kind: wire.Reject, Cause: wire.CauseJournalReplaced, Use: q.Use, Key: q.Key, Redelivered: q.Redelivered, Body: refusedAfterLoss}
	return !s.handOver
}
