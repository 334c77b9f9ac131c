package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// maxEvents is far above what a sound run takes.
const maxEvents = 5_000_000

// Result is what a run did.
type Result struct {
	Marks  map[string]int // It counts how often each rare thing happened.
	Digest uint64         // It covers every datagram sent, and its time.
}

type world struct {
	rand    *rand.Rand
	plan    plan
	backend backend
	cfg     *config.Config
	keys    seal.Keys
	trace   io.Writer
	garble  func(records []byte) // Only fuzzing sets it.
	// onEvent, if set, is told each member's events.
	onEvent func(member string, e report.Event)

	now    mono.Time
	agenda agenda
	serial uint64 // The last event had this one.
	storm  bool
	// plannedWork is set while an operator restarts a healthy pair.
	plannedWork bool

	hosts     []*host
	network   network
	nodes     []*nodeParty
	pair      []*pairNode // These are the nodes again, in whichever mode they are.
	quorum    []*quorumNode
	arbiters  []*arbiterParty
	terminals []*terminalParty
	hostile   *hostile // It is nil unless the plan has one.
	upstream  *upstreamParty
	market    *market // It is nil unless the upstream is a FIX venue.
	operators *operators
	ledger    ledger
	audit     queues.Audit
	tries     map[wire.StreamID]*try
	swaps     int
	offeredAt mono.Time // An arbiter last offered the role then.
	quorumTruth
	serviceTruth

	Result
}

// A violation is a broken promise. It unwinds the run as a panic.
type violation string

// Run plays one seed. If trace is not nil, it is told what happens.
func Run(seed uint64, trace io.Writer) (Result, error) { return runWith(inUpstream, seed, trace) }

func runWith(b backend, seed uint64, trace io.Writer) (Result, error) {
	return run(seed, trace, func(w *world) {
		w.backend = b
		w.build()
		w.play()
	})
}

func run(seed uint64, trace io.Writer, story func(*world)) (result Result, err error) {
	w := &world{rand: rand.New(rand.NewPCG(seed, seed)), trace: trace, Result: Result{Marks: map[string]int{}}}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("seed %d, at %v: %s", seed, time.Duration(w.now), p)
		default:
			err = fmt.Errorf("seed %d, at %v: panic: %v\n%s", seed, time.Duration(w.now), p, debug.Stack())
		}
		result = w.Result
	}()
	story(w)
	return
}

func (w *world) fail(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%12v  %s\n", time.Duration(w.now), fmt.Sprintf(format, args...))
	}
}

func (w *world) mark(what string) { w.Marks[what]++ }

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

// upTo returns a duration below limit, short ones more often than long ones.
func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(limit)+1)) >> w.rand.IntN(4)
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

// An event is a function to call, or else a datagram to deliver.
type event struct {
	at       mono.Time
	serial   uint64
	do       func()
	host     *host
	datagram *datagram
}

type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}

// Events are appended and cut off in place, which spares boxing each one.
func (*agenda) Push(any) {}
func (*agenda) Pop() any { return nil }

func (w *world) schedule(e event) {
	w.serial++
	if w.serial > maxEvents {
		w.fail("the traffic does not die down")
	}
	e.serial = w.serial
	w.agenda = append(w.agenda, e)
	heap.Fix(&w.agenda, len(w.agenda)-1)
}

func (w *world) after(d time.Duration, do func()) { w.schedule(event{at: w.now.Add(d), do: do}) }

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	for end := w.now.Add(d); w.now < end; {
		var next *host
		w.now = end
		for _, h := range w.hosts {
			if h.turnAt < w.now {
				next, w.now = h, h.turnAt
			}
		}
		if len(w.agenda) > 0 && w.agenda[0].at <= w.now {
			w.nextEvent()
		} else if next != nil {
			next.turn()
		}
	}
}

func (w *world) nextEvent() {
	e := w.agenda[0]
	heap.Pop(&w.agenda)
	w.agenda = w.agenda[:len(w.agenda)-1]
	w.now = e.at
	if e.do != nil {
		e.do()
	} else {
		e.host.arrive(e.datagram)
	}
}

// await lets time go by until missing returns nothing, and fails if that takes too long.
func (w *world) await(limit time.Duration, missing func() string) {
	for end := w.now.Add(limit); missing() != ""; w.pass(w.cfg.Failover.Beat) {
		if w.now > end {
			w.logReplicas()
			w.fail("after %v, %s", limit, missing())
		}
	}
}
