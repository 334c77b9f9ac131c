package fix

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/understudy-ha/understudy/internal/fixwire"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

type (
	number = fixwire.Number
	period = fixwire.Period
)

const (
	// window is how far past the last proved number a holder may announce.
	window = 1024
	// keptRuns bounds the runs that a node keeps. A holder repeats its marks well within it.
	keptRuns  = 1 << 15
	keptSkips = 1 << 12
	// keptPeriods bounds the periods whose numbers are kept. The one before the present
	// shows whether the venue has started afresh.
	keptPeriods = 2
)

// A streamKey includes the ticket, because each node may have answered a stream's open.
type streamKey struct {
	id     wire.StreamID
	ticket wire.Ticket
}

// A run is a row of slots. If the venue consumed an order at one of the numbers from
// first up to end, it was the matching request of the stream. A run with no stream is
// empty: the venue consumed no order there, whatever another run says.
type run struct {
	first, end number
	stream     streamKey
	seq        wire.Seq // It is the request at first, or zero in an empty run.
}

// A mark says that below our number, the venue consumed no request of a stream above through.
type mark struct {
	below   number
	through wire.Seq
}

// A numbering is what is known of our numbers in one period.
//
// Always: each run that is kept has been applied to marks, and a mark is dropped only
// once it lies below them all. So a stream's mark has no slot of that stream after it.
type numbering struct {
	period period
	runs   []run // They are sorted by first.
	skips  []run // These are the empty runs of more than one number.
	marks  map[streamKey]mark

	highest number // No fact names a higher one.
	proved  number // The venue has consumed this one.
	brokeAt number // A connection that had used the numbers below it ended without a Logout.
	lostAt  number // A holder was lost when no fact named a higher one, and the venue could then be reached.
	ledTo   number // A GapFill may have led the venue here, though no echo need have proved it.

	// The newest connection that is known began at the number connectedAt, to the second address or not.
	connectedAt number
	second      bool
}

// floor returns the lowest number from which every slot below end is held.
func (n *numbering) floor(end number) number {
	var first, reach number
	for _, r := range n.runs {
		if r.first >= end {
			break
		}
		if r.first > reach {
			first = r.first
		}
		reach = max(reach, r.end)
	}
	if reach < end {
		return end
	}
	return first
}

// from returns the runs that have a slot from first on.
func (n *numbering) from(first number) (found []run) {
	for _, r := range n.runs {
		if r.end > first {
			found = append(found, r)
		}
	}
	return found
}

// mayExpect reports whether a venue that has kept this period's numbers can expect the given one next.
func (n *numbering) mayExpect(next, window number) bool {
	return n.proved <= next && next <= max(n.highest, n.ledTo)+window
}

// skipped reports whether the venue is known to have consumed nothing at a number.
func (n *numbering) skipped(at number) bool {
	return slices.ContainsFunc(n.skips, func(r run) bool { return r.first <= at && at < r.end })
}

func (n *numbering) addMark(stream streamKey, m mark) bool {
	n.highest = max(n.highest, m.below)
	old, ok := n.marks[stream]
	if ok && (old.below > m.below || old.below == m.below && old.through <= m.through) {
		return false
	}
	n.marks[stream] = m
	return true
}

func (n *numbering) addRun(r run) bool {
	i := len(n.runs)
	if i > 0 && n.runs[i-1].first >= r.first {
		i = sort.Search(i, func(i int) bool { return n.runs[i].first >= r.first })
	}
	for ; i < len(n.runs) && n.runs[i].first == r.first; i++ {
		if n.runs[i] == r {
			return false
		}
	}
	n.runs, n.highest = slices.Insert(n.runs, i, r), max(n.highest, r.end)
	if r.seq != 0 {
		// A stream's requests are written in order, so a slot is a mark too.
		n.addMark(r.stream, mark{r.end, r.seq + wire.Seq(r.end-r.first) - 1})
	} else if r.end-r.first > 1 && !slices.Contains(n.skips, r) {
		n.skips = append(n.skips[max(len(n.skips)-keptSkips, 0):], r)
	}
	if len(n.runs) >= keptRuns+keptRuns/4 {
		n.runs = slices.Delete(n.runs, 0, len(n.runs)-keptRuns)
		maps.DeleteFunc(n.marks, func(_ streamKey, m mark) bool { return m.below < n.runs[0].first })
	}
	return true
}

// numbers is the set of facts of [facts.KindFIXNumber].
type numbers struct {
	periods []*numbering // The oldest comes first.
	scratch []byte
}

// These are the sorts of fact about numbers. format.go has the format.
const (
	factRun     = 1
	factMark    = 2
	factProved  = 3
	factBroke   = 4
	factLost    = 5
	factAddress = 6
	factLed     = 7
)

func (ns *numbers) find(p period) (int, bool) {
	return slices.BinarySearchFunc(ns.periods, p, func(n *numbering, p period) int { return cmp.Compare(n.period, p) })
}

// of returns a period's numbering, which it makes if there is none.
func (ns *numbers) of(p period) *numbering {
	i, ok := ns.find(p)
	if ok {
		return ns.periods[i]
	}
	n := &numbering{period: p, marks: map[streamKey]mark{}}
	ns.periods = slices.Insert(ns.periods, i, n)
	return n
}

// before returns the last period before p in which the venue consumed anything, or nil.
func (ns *numbers) before(p period) *numbering {
	for _, n := range slices.Backward(ns.periods) {
		if n.period < p && n.proved > 0 {
			return n
		}
	}
	return nil
}

// trim forgets the oldest periods. One that was never used does not count.
func (ns *numbers) trim() {
	used := 0
	for i, n := range slices.Backward(ns.periods) {
		if n.proved > 0 {
			used++
		}
		if used == keptPeriods {
			ns.periods = slices.Delete(ns.periods, 0, i)
			return
		}
	}
}

func (ns *numbers) encode(sort byte, p period, at number) []byte {
	ns.scratch = wire.AppendUvarint(wire.AppendUvarint(append(ns.scratch[:0], byte(facts.KindFIXNumber), sort), p), at)
	return ns.scratch
}

func (k streamKey) appendTo(b []byte) []byte { return k.ticket.AppendTo(append(b, k.id[:]...)) }

func readStreamKey(r *wire.Reader) (k streamKey) {
	r.Fill(k.id[:])
	k.ticket = r.Ticket()
	return k
}

func (ns *numbers) encodeRun(p period, r run) []byte {
	ns.scratch = wire.AppendUvarint(wire.AppendUvarint(ns.encode(factRun, p, r.first), r.end-r.first), r.seq)
	if r.seq != 0 {
		ns.scratch = r.stream.appendTo(ns.scratch)
	}
	return ns.scratch
}

func (ns *numbers) encodeMark(p period, stream streamKey, m mark) []byte {
	ns.scratch = stream.appendTo(wire.AppendUvarint(ns.encode(factMark, p, m.below), m.through))
	return ns.scratch
}

func (ns *numbers) encodeAddress(p period, at number, second bool) []byte {
	ns.scratch = wire.AppendBool(ns.encode(factAddress, p, at), second)
	return ns.scratch
}

func (ns *numbers) Kind() facts.Kind { return facts.KindFIXNumber }

func (ns *numbers) Merge(_ mono.Time, fact []byte) (news, ok bool) {
	r := wire.Read(fact[1:])
	sort, p, at := r.Byte(), period(r.Seq()), number(r.Seq())
	if !r.OK() {
		return false, false
	}
	switch n := ns.of(p); sort {
	case factRun:
		slots := run{first: at, end: at + number(r.Seq()), seq: r.Seq()}
		if slots.seq != 0 {
			slots.stream = readStreamKey(&r)
		}
		news = r.OK() && n.addRun(slots)
	case factMark:
		m, stream := mark{at, r.Seq()}, readStreamKey(&r)
		news = r.OK() && n.addMark(stream, m)
	case factProved:
		news = at > n.proved
		n.proved, n.highest = max(n.proved, at), max(n.highest, at)
	case factBroke:
		news = at > n.brokeAt
		n.brokeAt, n.highest = max(n.brokeAt, at), max(n.highest, at)
	case factLost:
		news = at > n.lostAt
		n.lostAt, n.highest = max(n.lostAt, at), max(n.highest, at)
	case factLed:
		news = at > n.ledTo
		n.ledTo = max(n.ledTo, at)
	case factAddress:
		second := r.Bool()
		news = r.OK() && at > n.connectedAt
		if news {
			n.connectedAt, n.second = at, second
		}
	default:
		r.Fail()
	}
	return news, r.OK()
}

// Walk has only one place, since a run that arrives late moves the others. To keep that
// short, it passes on the newest runs alone, and brings the marks up to them.
func (ns *numbers) Walk(_ mono.Time, _ int, each func(fact []byte)) (next int) {
	for _, n := range ns.periods {
		each(ns.encode(factProved, n.period, n.proved))
		each(ns.encode(factBroke, n.period, n.brokeAt))
		each(ns.encode(factLost, n.period, n.lostAt))
		each(ns.encode(factLed, n.period, n.ledTo))
		each(ns.encodeAddress(n.period, n.connectedAt, n.second))
		for _, r := range n.skips {
			each(ns.encodeRun(n.period, r))
		}
		recent := n.runs[max(len(n.runs)-walkedRuns, 0):]
		if len(recent) == 0 {
			continue
		}
		floor := n.floor(recent[0].first)
		for _, stream := range slices.SortedFunc(maps.Keys(n.marks), compareStreams) {
			m := n.marks[stream]
			if m.below >= floor {
				m.below = max(m.below, recent[0].first) // No slot in between names its stream.
			}
			each(ns.encodeMark(n.period, stream, m))
		}
		for _, r := range recent {
			each(ns.encodeRun(n.period, r))
		}
	}
	return 0
}

// walkedRuns covers a window and the skip that follows it.
const walkedRuns = 2 * window

func compareStreams(a, b streamKey) int {
	return cmp.Or(slices.Compare(a.id[:], b.id[:]), cmp.Compare(a.ticket.Incarnation, b.ticket.Incarnation))
}
