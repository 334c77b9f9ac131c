package quorum

import (
	"cmp"
	"slices"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/wire"
)

const stateVersion = 1

// A stream is what every node knows about one stream.
type stream struct {
	id           wire.StreamID
	ticketNumber uint64 // The number of the ticket that its terminal holds.
	terminal     []byte
	handOver     bool
	// detached means that the terminal has no more part in it. It ends once its
	// requests are done.
	detached  bool
	rejection []byte // Why a hand-over took nothing after last.

	last    wire.Seq // The last request accepted.
	done    wire.Acked
	settled wire.Acked // These count as done too, should the upstream forget the stream.

	ticket          wire.Ticket // The upstream's; zero if it has issued none that is good.
	sendLimit       wire.Seq    // No later request has gone to the upstream.
	maybeRanThrough wire.Seq    // Requests up to here may have run under an earlier ticket.

	// The rest is this node's own, and in no snapshot.
	runs []run         // They hold the requests in (done, last], in order.
	led  *leaderStream // Only the leader has this.
}

// A run is where some requests lie in the log.
type run struct {
	first, last  wire.Seq
	index        uint64
	offset, size uint32
}

func (r run) weight() int { return int(r.size) + overhead }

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
	incarnation uint64 // Random for each founding.
	opened      uint64 // The number of the last ticket.
	roster      roster
	streams     container.Table[wire.StreamID, stream]

	backlog int                        // The weight of all runs.
	pin     func(index uint64, by int) // Counts the runs in an entry.
}

// apply returns the stream that the op changed, if any, and whether that ended it.
func (st *state) apply(o *op, index uint64, end int) (s *stream, ended bool) {
	s = st.streams.Get(o.stream)
	if s == nil && o.kind == opOpen {
		st.opened++
		s = &stream{id: o.stream, ticketNumber: st.opened, terminal: slices.Clone(o.data), handOver: o.handOver}
		st.streams.Add(s.id, s)
	}
	if s == nil {
		return nil, false
	}
	switch o.kind {
	case opRun, opMove:
		if o.kind == opRun {
			s.last = o.last
		}
		st.place(s, run{o.seq, o.last, index, uint32(end - len(o.data)), uint32(len(o.data))})
	case opDone:
		st.finish(s, o.acked)
	case opBind:
		s.ticket, s.sendLimit = o.ticket, o.seq
	case opUnbind:
		// The answers are numbered afresh from here, which a terminal could not follow.
		s.ticket, s.maybeRanThrough, s.detached = wire.Ticket{}, max(s.maybeRanThrough, o.seq), s.detached || !s.handOver
		st.finish(s, s.settled)
	case opSettle:
		s.settled = later(s.settled, o.acked)
	case opReject:
		s.rejection = slices.Clone(o.data)
	case opDetach:
		s.detached = true
	case opOpen:
	}
	ended = s.detached && s.done.Outcomes >= s.last
	if ended {
		st.streams.Remove(s.id)
	}
	return s, ended
}

// place notes a run, instead of any earlier copy.
func (st *state) place(s *stream, r run) {
	if r.last <= s.done.Outcomes {
		return
	}
	if i := s.find(r.last); i < len(s.runs) && s.runs[i].last == r.last {
		st.count(s.runs[i], -1)
		s.runs[i] = r
	} else {
		s.runs = slices.Insert(s.runs, i, r)
	}
	st.count(r, 1)
}

func (st *state) finish(s *stream, acked wire.Acked) {
	s.done = later(s.done, acked)
	for len(s.runs) > 0 && s.runs[0].last <= s.done.Outcomes {
		st.count(s.runs[0], -1)
		s.runs = s.runs[1:]
	}
	if len(s.runs) == 0 {
		s.runs = nil
	}
}

func (st *state) count(r run, by int) {
	st.backlog += by * r.weight()
	st.pin(r.index, by)
}

func (st *state) encode() []byte {
	b := st.roster.appendTo(wire.AppendUvarint(wire.AppendUvarint([]byte{stateVersion}, st.incarnation), st.opened))
	for i := range st.streams.Len() {
		s := st.streams.At(i)
		b = wire.AppendBytes(wire.AppendUvarint(append(b, s.id[:]...), s.ticketNumber), s.terminal)
		b = wire.AppendBytes(wire.AppendBool(wire.AppendBool(b, s.handOver), s.detached), s.rejection)
		b = s.ticket.AppendTo(appendAcked(appendAcked(wire.AppendUvarint(b, s.last), s.done), s.settled))
		b = wire.AppendUvarint(wire.AppendUvarint(b, s.sendLimit), s.maybeRanThrough)
	}
	return b
}

// decode replaces the state. It keeps pointers into data.
func (st *state) decode(data []byte) bool {
	r := wire.Read(data)
	if r.Byte() != stateVersion {
		return false
	}
	*st = state{incarnation: r.Uvarint(), opened: r.Uvarint(), roster: readRoster(&r), pin: st.pin}
	for r.Len() > 0 {
		s := &stream{}
		r.Fill(s.id[:])
		s.ticketNumber, s.terminal, s.handOver, s.detached, s.rejection = r.Uvarint(), r.Bytes(wire.MaxName), r.Bool(), r.Bool(), r.Bytes(maxReason)
		s.last, s.done, s.settled = r.Seq(), readAcked(&r), readAcked(&r)
		s.ticket, s.sendLimit, s.maybeRanThrough = r.Ticket(), r.Seq(), r.Seq()
		if st.streams.Get(s.id) != nil {
			return false
		}
		st.streams.Add(s.id, s)
	}
	return r.OK()
}
