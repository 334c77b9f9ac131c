package publish

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// send deals the source to the lanes. It returns io.EOF once all is sent.
func (r *run) send(ctx context.Context) error {
	bodies := make([][]byte, batchRequests)
	window := r.Terminal.Window
	var sent uint64
	var start time.Duration // A rate counts from when the first request was ready.
	// Batches start small, so that even a short input uses every stream.
	for l, most := r.lanes[0], 1; ; l = l.next {
		// Waiting here, and not in Send, keeps the wait out of the latency.
		inFlight, ok := l.await(ctx, window-1)
		if !ok {
			return ctx.Err()
		}
		limit := min(most, window-inFlight)
		if r.Rate > 0 {
			overdue := (r.now() - start - r.offset(sent)).Seconds() * r.Rate
			limit = int(max(1, min(float64(limit), 1+overdue)))
		}
		n, err := r.source.next(bodies[:limit])
		if err != nil {
			return err
		}
		if sent == 0 {
			start = r.now()
		}
		b := batch{line: r.skipped + sent + 1, count: n, dueAt: r.now()}
		if r.Rate > 0 {
			b.dueAt = start + r.offset(sent)
			r.sleepUntil(ctx, b.dueAt)
		}
		if err := r.hand(ctx, l, b, bodies[:n]); err != nil {
			return err
		}
		sent += uint64(n)
		if l.next == r.lanes[0] {
			most = min(2*most, batchRequests)
		}
	}
}

func (r *run) hand(ctx context.Context, l *lane, b batch, bodies [][]byte) error {
	r.sending.Lock()
	defer r.sending.Unlock()
	if err := ctx.Err(); err != nil {
		return err // The summary may have been taken already.
	}
	b.sentAt = r.now()
	if _, err := l.Send(ctx, bodies...); err != nil {
		return err
	}
	r.tally.sent(b)
	l.inFlight.Add(int64(b.count))
	select {
	case l.batches <- b:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await waits until no more than most requests are in flight, and returns how many are.
func (l *lane) await(ctx context.Context, most int) (inFlight int, ok bool) {
	for {
		if n := int(l.inFlight.Load()); n <= most {
			return n, true
		}
		select {
		case <-l.room:
		case <-ctx.Done():
			return 0, false
		}
	}
}

// offset returns how long n requests take at the rate; without one, no time.
func (r *run) offset(n uint64) time.Duration {
	if r.Rate == 0 {
		return 0
	}
	return time.Duration(float64(n) / r.Rate * float64(time.Second))
}

// sleepUntil sleeps in the kernel: an idle Go runtime rounds its timers up to a
// millisecond, which would be most of every latency.
func (r *run) sleepUntil(ctx context.Context, t time.Duration) {
	for left := t - r.now(); left > 0 && ctx.Err() == nil; left = t - r.now() {
		nap := unix.NsecToTimeval(int64(min(left, 50*time.Millisecond)))
		_, _ = unix.Select(0, nil, nil, nil, &nap) // An interrupted sleep is resumed.
	}
}
