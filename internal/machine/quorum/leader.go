package quorum

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// The leader is all that a node has only while it is primary. It tells nobody
// anything that is not committed, so one that is deposed unawares does no harm.
//
// This file decides which stream is served when. The work itself is in
// terminals.go, propose.go, keep.go and the destination. Delivery can be held back by
// witness.go, halt.go and crashes.go.
type leader struct {
	m           *Machine
	term        uint64
	destination destination

	// opening holds the streams whose open or retry is proposed, and which terminal asked, if any.
	opening container.Table[wire.StreamID, wire.Address]
	// These streams are served in this turn, when there is room in the log, and at the next beat.
	notified, proposing, waiting container.FIFO[*leaderStream]
	sweepAt                      mono.Time

	uplink       *sender.Uplink // It leads to the upstream.
	outgoing     *queues.Pool   // It holds the uplink's requests.
	incoming     *queues.Pool   // It holds the uplink's answers.
	upstreamRuns [2]wire.Sender // These are the upstream's process and the one before it.
	shares
	witness
	halting
	keeping
	claims claims

	draft, items []byte // These are the next entry, and the run that is being put together.
	frame        wire.Frame
	notice       wire.Notice
	request      wire.Request
	head         []byte
}

// A leaderStream is the leader's work on one stream.
type leaderStream struct {
	*stream
	leader  *leader
	handle  relay.StreamHandle
	address wire.Address // It is its terminal's, or Everyone until that is heard.
	heard   mono.Time

	reader answerReader // It is nil while the destination does not have the stream.
	acked  wire.Acked   // These answers are no longer needed. The stream's done lags it.
	// These are as proposed, and perhaps not yet committed.
	proposed               wire.Seq
	proposedDone, settling wire.Acked
	detaching, rejecting   bool
	binding                bool // A bind or an unbind is proposed.
	proposedLetters        int
	boundAt                uint64 // This entry or an earlier one set sendLimit.

	claim           string // It is the name that the stream has claimed, as proposed.
	fenced, closing bool   // The upstream has fenced it, or has yet to answer its close.

	ended                                             bool
	isNotified, isProposing, isWaiting, isUnwitnessed bool
	upstreamLink
	crashWatch
	replicaLink
}

func newLeader(m *Machine) *leader {
	quarter := m.Config.Limits.QueueBytes / 4 // The relay has the other half.
	l := &leader{m: m, term: m.log.hard.term, claims: claims{}, outgoing: queues.NewSharedPool(quarter), incoming: queues.NewSharedPool(quarter)}
	l.uplink = sender.NewUplink(m.Env, wire.Forwards, m.termEpoch(), l.outgoing, l.incoming)
	l.destination = m.backend.lead(l)
	l.openAccounts()
	l.inherited = m.state.opened
	if m.state.knows(m.remembered) {
		l.replaces = m.remembered
	}
	for s := range m.state.streams.All() {
		l.takeUp(s)
	}
	l.destination.begin()
	return l
}

func (l *leader) takeUp(s *stream) {
	if s.accounts == nil {
		s.accounts = l.accountsOf(s.terminal)
	}
	s.accounts.streams.Carry(1)
	s.led = &leaderStream{stream: s, leader: l, heard: l.m.now, acked: s.done, proposedDone: s.done, proposed: s.last,
		detaching: s.detached, rejecting: s.rejection.set(), boundAt: l.m.safe}
	s.led.openedAt = l.m.applied
	l.claims.add(s.led, s.name)
	l.notify(s.led)
}

func (l *leader) close() {
	l.destination.close()
	for s := range l.m.state.streams.All() {
		if !s.led.handle.Gone() {
			s.led.handle.Drop()
		}
		s.led, s.accounts = nil, nil
	}
	for s := range l.m.state.letters.All() {
		s.accounts = nil
	}
}

func enqueue(q *container.FIFO[*leaderStream], s *leaderStream, queued *bool) {
	if !*queued {
		*queued = true
		q.Push(s)
	}
}

func (l *leader) notify(s *leaderStream) { enqueue(&l.notified, s, &s.isNotified) }
func (l *leader) wait(s *leaderStream)   { enqueue(&l.waiting, s, &s.isWaiting) }

func (l *leader) notifyAll() {
	for s := range l.m.state.streams.All() {
		l.notify(s.led)
	}
}

// retry serves the streams that wait.
func (l *leader) retry() {
	for l.waiting.Len() > 0 {
		s := l.waiting.Pop()
		s.isWaiting = false
		if !s.ended {
			l.proposeDone(s)
			l.notify(s)
		}
	}
}

func (l *leader) onRecord(h *wire.Header, kind wire.Kind, body []byte) {
	m, n := l.m, &l.notice
	switch kind {
	case wire.KindFrame, wire.KindCensus, wire.KindRecount:
		switch {
		case h.Audience == wire.Requests:
			m.Relay.Record(m.now, h, kind, body)
		case kind == wire.KindRecount:
			l.uplink.Recount()
		case kind == wire.KindFrame && l.frame.Decode(body):
			l.uplink.ReceiveFrame(m.now, &l.frame)
		default:
			m.counts.Malformed++
		}
	case wire.KindOpen, wire.KindClose, wire.KindOpened, wire.KindRefused:
		switch {
		case !n.Decode(body):
			m.counts.Malformed++
		case kind == wire.KindOpen:
			n.Terminal = []byte(h.Terminal.Name)
			l.onOpen(h.Sender.Address(), n)
		case kind == wire.KindClose:
			l.onClose(h.Sender.Address(), n)
		default:
			l.uplink.ReceiveNotice(m.now, kind, n)
		}
	default:
	}
}

// onApplied acts on an op that has been committed, and on the stream that it changed, if any.
func (l *leader) onApplied(o *op, changed *stream, ended bool) {
	if o.kind == opRetry {
		l.opening.Remove(o.stream)
	}
	switch {
	case o.kind == opLoss:
		l.onLoss()
	case o.kind == opAccept:
		l.notifyAll()
	case changed != nil:
		l.onChanged(o, changed, ended)
	}
}

func (l *leader) onChanged(o *op, changed *stream, ended bool) {
	if changed.led == nil {
		l.takeUp(changed)
	}
	s := changed.led
	switch o.kind {
	case opOpen:
		l.confirmOpen(s)
	case opBind, opUnbind:
		s.binding, s.acked = false, later(s.acked, s.done)
		s.boundAt, l.m.probeDue = l.m.applied, true
	case opStart:
		s.boundAt = l.m.applied
	case opRun:
		s.accounts.backlog.Add(-len(o.data) - overhead) // The run itself is charged from here on.
	case opKeep:
		l.onKept(s, o)
	default:
	}
	if s.detached {
		l.confirmDetach(s)
	}
	s.ended = ended
	if ended {
		s.accounts.streams.Add(-1)
		l.claims.remove(s)
		l.destination.end(s)
	}
	l.notify(s)
}

// work does what can be done for the streams, and reports whether it proposed an entry.
func (l *leader) work() bool {
	for l.notified.Len() > 0 {
		s := l.notified.Pop()
		if !s.ended {
			l.serve(s)
			s.isNotified = false
		}
	}
	return l.propose()
}

// attached reports whether the stream's terminal takes part in it.
func (s *leaderStream) attached() bool { return !s.handle.Gone() && !s.detaching }

// answered counts the answers that have been read from the destination.
func (s *leaderStream) answered() wire.Acked {
	if s.reader == nil {
		return wire.Acked{}
	}
	return s.reader.Read()
}

// acknowledge finds which answers are no longer needed.
func (s *leaderStream) acknowledge() {
	switch {
	case s.proposedLetters > 0: // The destination must keep a failure until its letter is committed.
	case s.handOver || s.detached:
		s.acked = later(s.acked, s.answered()) // No terminal will read these answers.
	case s.attached():
		s.acked = later(s.acked, s.handle.Acked())
	}
}

func (l *leader) serve(s *leaderStream) {
	l.destination.serve(s)
	if s.attached() {
		enqueue(&l.proposing, s, &s.isProposing)
	}
	// What is done goes with a run where it can, so that a lone request costs one entry.
	if s.acked.Outcomes-s.proposedDone.Outcomes >= queues.MaxWindow/4 || s.detached && s.acked.Outcomes >= s.last {
		l.proposeDone(s)
	} else if s.acked != s.proposedDone {
		l.wait(s)
	}
}

func (l *leader) onBeat() {
	l.retry()
	l.logLetters()
	if l.m.now >= l.sweepAt {
		l.sweepAt = l.m.now.Add(l.m.Keepalive())
		l.detachSilent()
	}
}

// flush sends to the upstream, and returns when Advance must next be called.
func (l *leader) flush() mono.Time {
	next := l.uplink.Flush(l.m.now)
	if l.notified.Len() > 0 {
		return l.m.now
	}
	return next
}
