package quorum

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// logLettersEvery keeps a run of failures from flooding the log.
const logLettersEvery = time.Second

// keeping is the leader's part in making dead letters. The upstream holds a failed
// outcome until it is acknowledged, and that waits until the letter is committed.
// So a leader that dies in between leaves the outcome for the next.
type keeping struct {
	unlogged  int
	newest    *stream
	nextLogAt mono.Time
}

// readAnswers counts the answers that are now whole. It stops at a hand-over's failure that cannot be kept yet.
func (l *leader) readAnswers(s *leaderStream) {
	if s.reader == nil {
		return
	}
	for item := s.reader.Peek(); item != nil; item = s.reader.Peek() {
		plain := wire.KindOf(item) == wire.Replied && len(s.setAside) == 0
		if !plain && wire.IsOutcome(item) && !l.onOutcome(s, item) {
			l.wait(s)
			break
		}
		s.reader.Next()
	}
}

// onOutcome takes the stream's next outcome, and reports whether it is dealt with.
func (l *leader) onOutcome(s *leaderStream, outcome []byte) bool {
	answered, kind := s.answered(), wire.KindOf(outcome)
	answered.Outcomes++
	seq := answered.Outcomes
	switch {
	case slices.Contains(s.setAside, seq):
		if ran := l.m.state.letterFrom(s.id, seq); ran != nil && kind == wire.Replied {
			l.discard(ran.letter.number, ran.letter.number) // The upstream had it already, and it has run.
		}
		return true
	case kind == wire.Replied, !s.handOver:
		return true
	case seq > s.last:
		return true // Every node has lost this request, so there is nothing to keep.
	case kind == wire.Rejected:
		return l.keep(s, seq, answered, failureRejected, outcome[1:])
	}
	return l.keep(s, seq, answered, failureUnknown, outcome[1:])
}

// hasRoomFor reports whether a request of s may become a dead letter.
func (l *leader) hasRoomFor(s *leaderStream) bool {
	return s.letter != nil || s.accounts.letters.Fits(1)
}

// keep proposes a dead letter, and with it that the answers up to done are no longer
// needed. It reports false if that must wait for room, or for the log to be read.
func (l *leader) keep(s *leaderStream, seq wire.Seq, done wire.Acked, why failure, reason []byte) bool {
	if !l.hasRoomFor(s) || len(l.draft) >= entryBytes {
		return false
	}
	request, exempt := l.m.readRequest(s.stream, seq)
	if request == nil {
		return false
	}
	id := machine.RandomID(l.m.Rand)
	k := letter{failure: why, reason: reason[:min(len(reason), maxLetterReason)], at: uint64(l.m.wall().UnixMilli())}
	l.add(&op{kind: opKeep, stream: s.id, seq: seq, acked: done, data: k.appendTo(id[:])})
	l.items = wire.AppendBytes(l.items[:0], request)
	l.add(&op{kind: opMove, stream: id, seq: seq, last: seq, flag: exempt, data: l.items})
	s.proposedLetters++
	s.accounts.letters.Add(1)
	return true
}

func (l *leader) discard(first, last uint64) {
	l.add(&op{kind: opDiscard, seq: wire.Seq(first), last: wire.Seq(last)})
}

// onKept acts on a committed opKeep.
func (l *leader) onKept(s *leaderStream, o *op) {
	s.proposedLetters--
	s.accounts.letters.Add(-1) // The letter itself is charged from here on.
	s.acked = later(s.acked, s.done)
	if kept := l.m.state.letters.Get(wire.StreamID(o.data)); kept != nil {
		l.unlogged, l.newest = l.unlogged+1, kept
	}
	if !slices.Contains(s.setAside, o.seq) {
		return
	}
	s.crashWatch = crashWatch{} // Its neighbours may go at full speed again.
	if s.end != nil && o.seq > s.end.Requests.Base() && o.seq <= s.end.Requests.Have() {
		s.end.Requests.Set(o.seq, nil, placeholder)
	}
}

// A placeholder takes the number of a request that was set aside. It is flagged, so
// that a terminal which waits is told that the outcome is unknown: a retry may run it.
var placeholder = func() []byte {
	q := wire.Request{Kind: wire.Reject, Redelivered: true}
	return append(q.AppendHead(nil), "an operator moved it to the dead letters"...)
}()

// prepare returns an accepted request as it is to be delivered, in two parts.
func (l *leader) prepare(s *leaderStream, seq wire.Seq, item []byte) (head, body []byte) {
	switch q := &l.request; {
	case slices.Contains(s.setAside, seq):
		return nil, placeholder
	case s.isRepeat(seq) && q.Decode(item):
		s.flagRepeat(seq, q)
		l.head = q.AppendHead(l.head[:0])
		return l.head, q.Body
	}
	return nil, item
}

func (s *stream) isRepeat(seq wire.Seq) bool { return seq <= s.maybeRanThrough || s.letter != nil }

func (s *stream) flagRepeat(seq wire.Seq, q *wire.Request) {
	q.Redelivered = q.Redelivered || seq <= s.maybeRanThrough
	if s.letter != nil {
		q.Retried = true
		q.Use = wire.HandedOver // Nobody reads a retry's events.
	}
	if q.Kind == wire.DeleteName && s.isRepeat(seq) { // The name may have a new holder by now.
		q.Kind = wire.Reject
	}
}

func (l *leader) logLetters() {
	if l.unlogged == 0 || l.m.now < l.nextLogAt {
		return
	}
	k := l.newest.letter
	text := fmt.Sprintf("number %d, from %s, %s: %s", k.number, l.newest.terminal, k.failure.report(), k.reason)
	if l.unlogged > 1 {
		text = fmt.Sprintf("%d more since the last of these lines; the newest is %s", l.unlogged, text)
	}
	l.m.Events.Push(report.Event{Kind: report.KindDeadLetter, Member: l.m.Name, Reason: text})
	l.unlogged, l.newest, l.nextLogAt = 0, nil, l.m.now.Add(logLettersEvery)
}

// readRequest returns an accepted request that is not done, or asks for its entry
// to be read back and returns nil.
func (m *Machine) readRequest(s *stream, seq wire.Seq) (item []byte, exempt bool) {
	r, ok := s.runOf(seq)
	if !ok {
		return nil, false
	}
	e := m.log.entry(r.index)
	if e == nil {
		return nil, false
	}
	items := r.items(e.Data)
	for range seq - r.first + 1 {
		item = items.Bytes(wire.MaxItem)
	}
	return item, r.exempt
}
