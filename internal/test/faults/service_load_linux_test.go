package faults

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	tickerName = "ticker"
	// accessesPerKey go to one register, and then the callers move to the next. So they
	// contend, and each register's history stays short enough to check.
	accessesPerKey = 400
)

// A serviceLoad keeps [registers] busy from the desk. Callers read and swap, and keep their
// history. A ticker's named stream checks its own replies and events as they come.
type serviceLoad struct {
	r      *rig
	client *terminal.Client
	began  time.Time

	running  sync.WaitGroup
	stopping atomic.Bool
	failure  atomic.Pointer[error]
	sent     atomic.Uint64 // It counts the requests of every kind.
	accesses atomic.Uint64
	ticks    atomic.Uint64
	// These count the ticks' replies, their events at once, and those from timers.
	replies sink
	events  [2]atomic.Uint64

	mu      sync.Mutex
	history []porcupine.Operation
}

func (r *rig) loadService() *serviceLoad {
	r.t.Helper()
	l := &serviceLoad{r: r, client: r.dial("operator"), began: time.Now()}
	for _, name := range []string{"east", "west"} {
		client := r.dial(name)
		for range 3 {
			l.repeat(func() { l.accessOne(client) })
		}
	}
	ticker, _, err := r.dial(tickerName).Resume(r.t.Context(), tickerName)
	r.must(err)
	l.repeat(func() {
		l.sent.Add(1)
		l.ticks.Add(1)
		_, err := ticker.Send(r.t.Context(), encodeRequest(verbTick, 0, 0))
		l.fail(err)
	})
	go l.readTicks(ticker)
	l.flows()
	return l
}

func (l *serviceLoad) repeat(step func()) {
	l.running.Go(func() {
		for !l.stopping.Load() {
			step()
			time.Sleep(2 * time.Millisecond)
		}
	})
}

// fail keeps the first error, and stops the load. No fault excuses an unknown outcome.
func (l *serviceLoad) fail(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, &err)
		l.stopping.Store(true)
	}
}

func (l *serviceLoad) call(client *terminal.Client, request []byte) uint64 {
	l.sent.Add(1)
	ctx, cancel := context.WithTimeout(l.r.t.Context(), longPatience())
	defer cancel()
	reply, err := client.Call(ctx, request, nil)
	if err != nil {
		l.fail(err)
		return 0
	}
	return binary.BigEndian.Uint64(reply)
}

// accessOne sometimes goes back to an old register, which by now may have come from a snapshot.
func (l *serviceLoad) accessOne(client *terminal.Client) {
	n := l.accesses.Add(1)
	a := access{[]verb{verbRead, verbSwap, verbSwap}[n%3], n / accessesPerKey, n}
	if n%10 == 0 {
		a.key = rand.Uint64N(a.key + 1)
	}
	l.record(client, a)
}

func (l *serviceLoad) record(client *terminal.Client, a access) {
	op := porcupine.Operation{Input: a, Call: int64(time.Since(l.began))}
	op.Output = l.call(client, encodeRequest(a.verb, a.key, a.value))
	op.Return = int64(time.Since(l.began))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history = append(l.history, op)
}

func (l *serviceLoad) readTicks(ticker *terminal.Stream) {
	results := make([]terminal.Result, 256)
	for {
		n, err := ticker.Recv(l.r.t.Context(), results)
		for _, got := range results[:n] {
			l.fail(l.checkTick(got))
		}
		if err != nil {
			l.fail(err)
			return
		}
	}
}

func (l *serviceLoad) checkTick(got terminal.Result) error {
	var want uint64
	switch got.Kind {
	case terminal.Replied:
		_, _ = l.replies.Write([]byte("\n"))
		want = uint64(l.replies.count())
	case terminal.Event:
		want = l.events[got.Body[0]].Add(1)
	default:
		return got.Err()
	}
	if count := binary.BigEndian.Uint64(got.Body[len(got.Body)-8:]); count != want {
		return fmt.Errorf("the ticker was %s %x in place of number %d", got.Kind, got.Body, want)
	}
	return nil
}

// await also ends the test if the load has failed.
func (l *serviceLoad) await(what string, ok func() bool) {
	l.r.t.Helper()
	lan.Eventually(l.r.t, longPatience(), what, func() bool {
		if err := l.failure.Load(); err != nil {
			l.r.t.Fatal(*err)
		}
		return ok()
	})
}

// flows waits for the reply to a tick that has not been sent yet.
func (l *serviceLoad) flows() {
	l.r.t.Helper()
	sent := l.ticks.Load()
	l.await("the ticker gets a reply", func() bool { return uint64(l.replies.count()) > sent })
}

// gap waits until the load flows, and returns its longest gap since the last call.
func (l *serviceLoad) gap() time.Duration {
	l.r.t.Helper()
	l.flows()
	return l.replies.takeGap()
}

// audit stops the load, and checks all that it was told, and that the running nodes have one state.
func (l *serviceLoad) audit() {
	t := l.r.t
	t.Helper()
	l.stopping.Store(true)
	l.running.Wait()
	for key := range l.accesses.Load()/accessesPerKey + 1 {
		l.record(l.client, access{verb: verbRead, key: key})
	}
	ticks := l.ticks.Load()
	l.await("every tick's reply and events", func() bool {
		return uint64(l.replies.count()) == ticks && l.events[eventAtOnce].Load() == ticks && l.events[eventOfTimer].Load() == ticks
	})
	if applied := l.call(l.client, encodeRequest(verbCount, 0, 0)); applied != l.sent.Load() {
		t.Errorf("%d requests were applied, and %d sent", applied, l.sent.Load())
	}
	l.sameStates()

	if verdict := checkHistory(l.history); verdict != porcupine.Ok {
		t.Fatalf("the history of %d calls is not known to be linearizable: %s", len(l.history), verdict)
	}
	// Without one of its swaps, the same history must fail.
	i := slices.IndexFunc(l.history, func(op porcupine.Operation) bool { return op.Input.(access).verb == verbSwap })
	if verdict := checkHistory(slices.Delete(slices.Clone(l.history), i, i+1)); verdict != porcupine.Illegal {
		t.Fatalf("with a swap left out, the history is %s", verdict)
	}
	l.r.figure("%d requests and %d events once, %d calls linearizable", l.sent.Load(), 2*ticks, len(l.history))
}

// sameStates does not rely on the nodes' own comparison, which sees only outcomes.
func (l *serviceLoad) sameStates() {
	l.r.t.Helper()
	label := l.sent.Load()
	l.call(l.client, encodeRequest(verbSum, 0, label))
	var sums []string
	for _, n := range l.r.Nodes {
		if n.Exited() {
			continue
		}
		l.await(n.Name+" prints its sum", func() bool {
			_, rest, _ := strings.Cut(n.Stdout(), fmt.Sprintf("sum %d: ", label))
			sum, _, whole := strings.Cut(rest, "\n")
			if whole {
				sums = append(sums, sum)
			}
			return whole
		})
	}
	if len(sums) != 3 || sums[0] != sums[1] || sums[0] != sums[2] {
		l.r.t.Fatalf("the nodes' states are %q", sums)
	}
}
