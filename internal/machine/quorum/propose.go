package quorum

import (
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxRun bounds a run: it ends with the request that takes it past entryBytes.
	maxRun = entryBytes + 2*wire.MaxItem
	// maxUnapplied bounds the entries in flight. The fewer there are, the larger they grow.
	maxUnapplied = 8
	maxReason    = 1024
)

var noNames = wire.Request{Kind: wire.Reject, Cause: wire.CauseUnsupported, Body: []byte("a hand-over cannot have a name")}

// add puts an op in the next entry.
func (l *leader) add(change *op) {
	if len(l.draft) == 0 {
		l.draft = append(l.draft, entryAsync)
	}
	if change.kind.needsSync() {
		l.draft[0] = entrySync
	}
	l.draft = change.appendTo(l.draft)
}

// addFirst puts an op that needs no sync before the others of the next entry.
func (l *leader) addFirst(change *op) {
	at := max(len(l.draft), 1)
	l.add(change)
	l.items = append(l.items[:0], l.draft[at:]...)
	l.draft = slices.Insert(l.draft[:at], 1, l.items...)
}

// proposeDone proposes which answers are no longer needed, if that is news.
func (l *leader) proposeDone(s *leaderStream) {
	if s.proposedDone != s.acked {
		s.proposedDone = s.acked
		l.add(&op{kind: opDone, stream: s.id, acked: s.acked})
		if s.detaching && s.acked.Outcomes >= s.last {
			l.draft[0] = entrySync // It may end the stream, which the upstream then forgets.
		}
	}
}

// settle comes before a terminal hears of a rejection. If the upstream forgot the
// stream, the next leader would otherwise deliver that request again, and it might run.
func (l *leader) settle(s *leaderStream) {
	if s.settling.Answers() <= s.settled.Answers() {
		s.settling = s.answered()
		l.add(&op{kind: opSettle, stream: s.id, acked: s.answered()})
	}
}

// propose makes an entry of what is due, and reports whether there was any.
func (l *leader) propose() bool {
	m, log := l.m, &l.m.log
	if m.beat.transferring || log.last()-m.backend.served() >= maxUnapplied || log.unsynced() >= maxUnsynced {
		return false
	}
	l.moveRuns()
	due := len(l.draft) > 0
	due = l.destination.stamp() || due
	stamped := len(l.draft)
	for l.proposing.Len() > 0 && len(l.draft) < entryBytes {
		s := l.proposing.Pop()
		s.isProposing = false
		if !s.detaching && !s.rejecting && !s.handle.Gone() {
			l.addRun(s)
		}
	}
	if !due && len(l.draft) == stamped {
		l.draft = l.draft[:0]
		return false
	}
	if err := m.raft.Propose(l.draft); err != nil {
		// What we took for proposed is not. Start again from what is committed.
		m.stepDown()
		m.servesAt = log.last()
		return false
	}
	l.draft = l.draft[:0]
	return true
}

// addRun takes what it can from the relay.
func (l *leader) addRun(s *leaderStream) {
	after, passed := s.handle.Passed()
	// Where every node has lost entries, the upstream may have answered requests that
	// the log lacks. They are skipped once the terminal is done with them.
	if !s.handOver && s.acked.Outcomes > s.proposed {
		s.proposed = s.acked.Outcomes
	}
	if after > s.proposed {
		return
	}
	// At its share a terminal's requests stay in the relay, and its windows push back.
	backlog := &s.accounts.backlog
	if s.proposed < passed && (!backlog.Fits(1) && !s.asksAboutNames() || !l.destination.takes(s)) {
		l.wait(s)
		return
	}
	first := s.proposed + 1
	if first == 1 && passed > 0 && !l.destination.admitClaim(s, s.handle.Request(1)) {
		return
	}
	exempt := first <= passed && s.handle.Exempt(first)
	var why rejection
	l.items = l.items[:0]
	room := min(entryBytes, backlog.Room())
	for ; s.proposed < passed && len(l.items) < room && s.handle.Exempt(s.proposed+1) == exempt; s.proposed++ {
		item := s.handle.Request(s.proposed + 1)
		if !wire.IsRun(item) {
			item, why = l.checkRequest(s, item)
			if s.rejecting {
				break
			}
		}
		l.items = wire.AppendBytes(l.items, item)
	}
	s.handle.Take(s.proposed)
	if len(l.items) > 0 {
		l.proposeDone(s)
		l.addItems(s, first, s.proposed, exempt, l.items)
		l.destination.onProposed(s)
	}
	if s.rejecting {
		l.add(&op{kind: opReject, stream: s.id, seq: wire.Seq(why.cause), data: why.reason})
	} else if s.proposed < passed {
		enqueue(&l.proposing, s, &s.isProposing)
	}
}

// addItems adds a run, and charges the terminal for it until it is committed.
func (l *leader) addItems(s *leaderStream, first, last wire.Seq, exempt bool, items []byte) {
	s.accounts.backlog.Add(len(items) + overhead)
	l.add(&op{kind: opRun, stream: s.id, seq: first, last: last, flag: exempt, data: items})
}

// checkRequest returns the item to propose. A hand-over ends at its first rejection instead:
// its terminal must hear of that, and does not wait for the upstream.
func (l *leader) checkRequest(s *leaderStream, item []byte) ([]byte, rejection) {
	q := &l.request
	if !q.Decode(item) || q.Kind == wire.Run {
		return item, rejection{}
	}
	if q.Kind == wire.Claim && s.handOver { // The upstream would fence a stream whose requests we owe it.
		*q = noNames
		item = append(q.AppendHead(nil), q.Body...)
	}
	s.rejecting = s.handOver
	if len(q.Body) == 0 {
		return item, rejection{q.Cause, []byte("rejected")}
	}
	return item, rejection{q.Cause, q.Body[:min(len(q.Body), maxReason)]}
}
