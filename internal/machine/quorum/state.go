package quorum

import (
	"cmp"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A stream is what every node knows about one stream.
type stream struct {
	id           wire.StreamID
	ticketNumber uint64 // Its terminal holds the ticket with this number.
	terminal     []byte
	handOver     bool
	name         string // Its first request claimed this name, if any.
	// detached means that the terminal has no more part in it. It ends once its
	// requests are done.
	detached  bool
	expired   bool      // It was detached because its terminal fell silent.
	rejection rejection // It says why a hand-over took nothing after last.

	last    wire.Seq // The requests up to here are accepted.
	done    wire.Acked
	settled wire.Acked // These count as done too, should the upstream forget the stream.

	ticket          wire.Ticket // It is the upstream's, or zero if that has issued none that is good. With a connector, see startedIn.
	sendLimit       wire.Seq    // No later request has gone to the upstream.
	maybeRanThrough wire.Seq    // Requests up to here may have run under an earlier ticket.

	setAside []wire.Seq // An operator has made dead letters of these requests after done.
	letter   *letter    // It is set if the stream is a dead letter.

	// The rest is this node's own, and in no snapshot.
	runs     []run         // They hold the requests in (done, last], in order.
	led      *leaderStream // Only the leader has this.
	accounts *accounts     // These too.
}

// A rejection is why a request did not pass a node. The zero value is none.
type rejection struct {
	cause  wire.Cause
	reason []byte
}

func (r rejection) set() bool { return len(r.reason) > 0 }

// A run is where some requests lie in the log.
type run struct {
	first, last  wire.Seq
	index        uint64
	offset, size uint32
	exempt       bool // Its requests pass any halt or block.
}

func (r run) weight() int { return int(r.size) + overhead }

// items returns a reader of the run's requests, given its entry.
func (r run) items(entry []byte) wire.Reader { return wire.Read(entry[r.offset:][:r.size]) }

// runOf returns the run that holds a request.
func (s *stream) runOf(seq wire.Seq) (_ run, ok bool) {
	if i := s.find(seq); i < len(s.runs) && s.runs[i].first <= seq {
		return s.runs[i], true
	}
	return run{}, false
}

// find returns the place of the first run that reaches seq.
func (s *stream) find(seq wire.Seq) int {
	i, _ := slices.BinarySearchFunc(s.runs, seq, func(r run, seq wire.Seq) int { return cmp.Compare(r.last, seq) })
	return i
}

func (s *stream) bound() bool { return s.ticket != wire.Ticket{} }

// state is the outcome of the committed entries, the same on every node.
//
// It holds no requests, so a snapshot is small. A snapshot replaces only entries
// whose runs later entries have finished or moved, and a node has applied those
// before it can lead.
type state struct {
	incarnation uint64 // It is random for each founding.
	opened      uint64 // The last ticket had this number.
	backend     backendKind
	roster      roster
	streams     container.Table[wire.StreamID, stream]
	letters     container.Table[wire.StreamID, stream] // One that is being retried is in both tables.
	lastLetter  uint64
	history

	backlog int                        // All runs together weigh this much.
	pin     func(index uint64, by int) // It counts the runs in an entry.
}

// apply returns the stream that the op changed, if any, and whether that ended it.
func (st *state) apply(o *op, index uint64, end int) (s *stream, ended bool) {
	switch o.kind {
	case opOpen:
		st.open(o)
	case opRetry:
		st.retry(o.stream)
	case opDiscard:
		st.discard(uint64(o.seq), uint64(o.last))
	case opLead:
		st.beginTerm(o.progress(), index)
		if o.flag && st.backend == inService {
			st.detachReaders()
		}
	case opLoss:
		st.noteLoss(o.progress(), uint64(o.seq))
	case opAccept:
		st.acceptLoss()
	default:
	}
	s = st.holder(o.stream)
	if s == nil {
		return nil, false
	}
	st.change(s, o, index, end)
	if s.letter != nil && !s.letter.retrying {
		return nil, false
	}
	// A replica must hear of the end, so there it takes an op of its own.
	ended = o.kind == opEnd || st.backend == inUpstream && (st.abandon(s) || s.detached && s.done.Outcomes >= s.last)
	if ended {
		st.streams.Remove(s.id)
		st.removeLetter(s) // If it was a dead letter, it has now run.
	}
	return s, ended
}

// detachReaders follows a loss of entries. A terminal may hold unread answers to those, and
// would mix them with what the service answers the second time, under other numbers.
func (st *state) detachReaders() {
	for s := range st.streams.All() {
		s.detached = s.detached || !s.handOver
	}
}

func (st *state) open(o *op) {
	if st.holder(o.stream) == nil {
		st.opened++
		st.streams.Add(o.stream, &stream{id: o.stream, ticketNumber: st.opened, terminal: slices.Clone(o.data), handOver: o.flag})
	}
}

// change applies an op to the stream that it names.
func (st *state) change(s *stream, o *op, index uint64, end int) {
	switch o.kind {
	case opRun, opMove:
		if o.kind == opRun {
			s.last = o.last
			s.noteClaim(o)
		}
		st.place(s, run{o.seq, o.last, index, uint32(end - len(o.data)), uint32(len(o.data)), o.flag})
	case opDone:
		st.finish(s, o.acked)
	case opBind:
		s.ticket, s.sendLimit = o.ticket, o.seq
	case opUnbind:
		// The answers are numbered afresh from here, which a terminal could not follow.
		s.ticket, s.maybeRanThrough, s.detached = wire.Ticket{}, max(s.maybeRanThrough, o.seq), s.detached || !s.handOver
		st.finish(s, s.settled)
	case opStart:
		s.ticket, s.sendLimit, s.maybeRanThrough = o.ticket, o.last, max(s.maybeRanThrough, o.seq)
	case opEnd:
		s.detached = true
		st.finish(s, wire.Acked{Outcomes: s.last, Events: s.done.Events})
	case opSettle:
		s.settled = later(s.settled, o.acked)
	case opReject:
		s.rejection = rejection{wire.Cause(o.seq), slices.Clone(o.data)}
	case opDetach:
		s.detached = true
		s.expired = o.flag
	case opKeep:
		st.keep(s, o)
		st.finish(s, o.acked)
	default:
	}
}

// place notes a run, instead of any earlier copy.
func (st *state) place(s *stream, r run) {
	if r.last <= s.done.Outcomes {
		return
	}
	if i := s.find(r.last); i < len(s.runs) && s.runs[i].last == r.last {
		st.count(s, s.runs[i], -1)
		s.runs[i] = r
	} else {
		s.runs = slices.Insert(s.runs, i, r)
	}
	st.count(s, r, 1)
}

func (st *state) finish(s *stream, acked wire.Acked) {
	s.done = later(s.done, acked)
	for len(s.runs) > 0 && s.runs[0].last <= s.done.Outcomes {
		st.count(s, s.runs[0], -1)
		s.runs = s.runs[1:]
	}
	if len(s.runs) == 0 {
		s.runs = nil
	}
	s.setAside = slices.DeleteFunc(s.setAside, func(seq wire.Seq) bool { return seq <= s.done.Outcomes })
}

func (st *state) count(s *stream, r run, by int) {
	if s.accounts != nil {
		s.accounts.backlog.Add(by * r.weight())
	}
	st.backlog += by * r.weight()
	st.pin(r.index, by)
}
