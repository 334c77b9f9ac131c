// Package publish sends a run of requests, prints the replies in order and
// measures how it went.
//
// One goroutine deals batches to the streams in turn. Each stream has its own
// receiver, and the receivers pass the right to print round in the same order.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
)

// A batch is small beside a window, so that several are in flight.
const (
	batchRequests = 512
	batchBytes    = 256 << 10
)

// Options shape a run.
type Options struct {
	Terminal terminal.Options // Its Window must be set.
	Streams  int              // It is at least 1.
	Rate     float64          // It is in requests a second; 0 is as fast as they are taken.
	Timeout  time.Duration    // A run gives up after so long without an outcome; 0 is never.
	Resume   bool             // The run skips what earlier ones delivered. It needs one stream.
	// HandOver counts a request as replied once a quorum has accepted it.
	HandOver bool

	// Replies gets one line for each request, empty if it was not replied. If
	// nil, replies are dropped.
	Replies io.Writer
	// Notes gets the reason of each request that was not replied.
	Notes io.Writer
	// Progress, if set, is called ten times a second. share is how much of the
	// source has been sent, or 0 if that is not known.
	Progress func(s Summary, share float64)
}

// Goal is the word for a request that has ended well.
func (o Options) Goal() terminal.Kind {
	if o.HandOver {
		return terminal.Accepted
	}
	return terminal.Replied
}

// stream is the part of terminal.Stream that a run uses.
type stream interface {
	Send(ctx context.Context, bodies ...[]byte) (uint64, error)
	Recv(ctx context.Context, results []terminal.Result) (int, error)
}

// Run publishes all of source. The error is nil only if every request was
// replied; the summary holds either way. If Run stops early it may leave a
// goroutine waiting for the source.
func Run(ctx context.Context, cfg *config.Config, source Source, o Options) (Summary, error) {
	client, err := terminal.Dial(ctx, cfg, o.Terminal)
	if err != nil {
		return Summary{}, cmp.Or(context.Cause(ctx), err) // An interrupt is no fault of the cluster.
	}
	defer client.Close()
	if o.Resume {
		s, err := runResumed(ctx, client, source, o)
		if err != nil && s.Sent == 0 {
			err = cmp.Or(context.Cause(ctx), err)
		}
		return s, err
	}
	streams, open := make([]stream, o.Streams), client.Open
	if o.HandOver {
		open = client.HandOver
	}
	opening, cancel := withTimeout(ctx, o.Timeout)
	defer cancel()
	for i := range streams {
		streams[i], err = open(opening)
		if err != nil {
			return Summary{}, cmp.Or(context.Cause(ctx), fmt.Errorf("open stream %d: %w", i+1, err))
		}
	}
	return newRun(streams, source, o).complete(ctx, client.Reachable)
}

func withTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}

type run struct {
	Options
	source  Source
	skipped uint64 // Earlier runs delivered so many lines.
	lanes   []*lane
	tally   *tally
	output  *output

	dealer  dealer
	sending sync.Mutex // It is held from a Send until that is counted.
	clock   time.Time  // Times are durations since this one.
}

// A lane is one stream and what its sender and receiver share.
type lane struct {
	stream
	batches  chan batch // They are sent and not yet settled, the oldest first.
	inFlight atomic.Int64
	room     chan struct{} // It is signalled after inFlight falls.
	turn     chan struct{} // It holds the right to print, while it is offered.
	next     *lane
	copied   bool // The receiver's outcomes no longer borrow from the stream.
}

// A batch is the requests of one Send that have no outcome yet.
type batch struct {
	line   uint64 // It is that of the first, counted from 1.
	count  int
	sentAt time.Duration
	// dueAt is when the first should have left: under a rate, maybe before sentAt.
	dueAt time.Duration
}

func newRun(streams []stream, source Source, o Options) *run {
	r := &run{Options: o, source: source, tally: newTally(), output: newOutput(o.Replies, o.Notes), clock: time.Now()}
	// A batch may be one request, but many streams cannot all have a window of those.
	depth := min(o.Terminal.Window, max(64, 1<<16/len(streams)))
	for _, s := range streams {
		r.lanes = append(r.lanes, &lane{stream: s, batches: make(chan batch, depth), room: make(chan struct{}, 1), turn: make(chan struct{}, 1)})
	}
	for i, l := range r.lanes {
		l.next = r.lanes[(i+1)%len(r.lanes)]
	}
	r.lanes[0].turn <- struct{}{}
	return r
}

func (r *run) now() time.Duration { return time.Since(r.clock) }

var errFinished = errors.New("finished")

func (r *run) complete(ctx context.Context, reachable func() error) (Summary, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var workers sync.WaitGroup
	for _, l := range r.lanes {
		workers.Go(func() { stop(r.receive(ctx, l)) })
	}
	workers.Go(func() { stop(r.watch(ctx, reachable)) })
	go func() {
		err := r.send(ctx)
		// Whatever ended the sending, what is in flight still gets its outcome.
		for _, l := range r.lanes {
			l.await(ctx, 0)
		}
		if errors.Is(err, io.EOF) {
			err = errFinished
		}
		stop(err)
	}()
	workers.Wait()
	r.sending.Lock()
	defer r.sending.Unlock()
	_ = r.output.print(0, nil, true) // Something is left only if the run has failed already.
	return r.conclude(r.tally.summary(), context.Cause(ctx))
}

// conclude counts what is still in flight as unknown, and words the result.
func (r *run) conclude(s Summary, cause error) (Summary, error) {
	s.Unknown += s.InFlight()
	counts := fmt.Sprintf("%d sent, %d %s", s.Sent, s.Replied, r.Goal())
	if s.Rejected > 0 {
		counts += fmt.Sprintf(", %d rejected (did not run)", s.Rejected)
	}
	if s.Unknown > 0 {
		counts += fmt.Sprintf(", %d unknown (may have run)", s.Unknown)
	}
	switch {
	case !errors.Is(cause, errFinished):
		return s, fmt.Errorf("%w; %s", cause, counts)
	case s.Replied < s.Sent:
		return s, errors.New(counts)
	}
	return s, nil
}

// watch reports progress, and returns an error once outcomes have stopped for
// too long. It counts its own ticks, so time spent suspended does not count.
func (r *run) watch(ctx context.Context, reachable func() error) error {
	const tick = 100 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var settled uint64
	var stalled time.Duration
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		s := r.tally.counts()
		if r.Progress != nil {
			r.Progress(s, r.source.share())
		}
		// A slow reader of the replies is no fault of the cluster.
		if s.InFlight() == 0 || s.settled() != settled || r.output.busy.Load() {
			settled, stalled = s.settled(), 0
			continue
		}
		stalled += tick
		if r.Timeout == 0 || stalled <= r.Timeout {
			continue
		}
		why := reachable()
		if why == nil {
			why = errors.New("the cluster answers, so the upstream's handler may be slow or stuck")
		}
		if r.HandOver {
			why = fmt.Errorf("the backlog may be full: %w", why)
		}
		return fmt.Errorf("gave up after %v without an outcome (--timeout): %w", r.Timeout, why)
	}
}
