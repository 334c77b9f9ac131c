package publish

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A dealer is where the sending stands. Its lock is held while a batch is read and sent.
type dealer struct {
	sync.Mutex
	bodies [batchRequests][]byte
	sent   uint64
	start  time.Duration // A rate counts from when the first request was ready.
	most   int           // Batches start small, so that even a short input uses every stream.
	err    error         // It has ended the sending.
}

// send deals the source to the lanes. It returns io.EOF once all is sent.
func (r *run) send(ctx context.Context) error {
	d := &r.dealer
	for l := r.lanes[0]; ; l = l.next {
		// Waiting here, and not in Send, keeps the wait out of the latency.
		ok := l.await(ctx, r.Terminal.Window-1)
		d.Lock()
		if !ok {
			d.err = cmp.Or(d.err, ctx.Err())
		}
		r.deal(ctx, l)
		err := d.err
		d.Unlock()
		if err != nil {
			return err
		}
	}
}

// sendAtOnce lets the goroutine that has settled a lone lane's last request send the
// next, if that is at hand. Waking the sender for it would cost as much as a hop.
func (r *run) sendAtOnce(ctx context.Context, l *lane) {
	if len(r.lanes) > 1 || r.Rate > 0 || !r.dealer.TryLock() {
		return
	}
	defer r.dealer.Unlock()
	if l.inFlight.Load() == 0 && r.source.atHand() {
		r.deal(ctx, l)
	}
}

// deal sends one batch, if the lane has room. It needs the dealer's lock.
func (r *run) deal(ctx context.Context, l *lane) {
	d := &r.dealer
	limit := min(max(d.most, 1), r.Terminal.Window-int(l.inFlight.Load()))
	if limit == 0 || d.err != nil {
		return
	}
	if r.Rate > 0 {
		overdue := (r.now() - d.start - r.offset(d.sent)).Seconds() * r.Rate
		limit = int(max(1, min(float64(limit), 1+overdue)))
	}
	n, err := r.source.next(d.bodies[:limit])
	if err != nil {
		d.err = err
		return
	}
	if d.sent == 0 {
		d.start = r.now()
	}
	b := batch{line: r.skipped + d.sent + 1, count: n, dueAt: r.now()}
	if r.Rate > 0 {
		b.dueAt = d.start + r.offset(d.sent)
		r.sleepUntil(ctx, b.dueAt)
	}
	d.err = r.hand(ctx, l, b, d.bodies[:n])
	d.sent += uint64(n)
	if l.next == r.lanes[0] {
		d.most = min(2*max(d.most, 1), batchRequests)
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

// await waits until no more than most requests are in flight. It reports false if ctx ends first.
func (l *lane) await(ctx context.Context, most int) bool {
	for {
		if int(l.inFlight.Load()) <= most {
			return true
		}
		select {
		case <-l.room:
		case <-ctx.Done():
			return false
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
