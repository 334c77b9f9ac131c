package receiver

import (
	"fmt"
	"testing"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A run is one process of an upstream that has a journal on a disk.
type run struct {
	*Machine
	t      *testing.T
	disk   *simdisk.Disk
	log    *journal.Log
	stream *Stream
	number uint64
}

func startRun(t *testing.T, disk *simdisk.Disk, number uint64) *run {
	t.Helper()
	r := &run{t: t, disk: disk, number: number}
	env := journalled().env
	env.Config.Limits.IdempotencyBytes = 8 << 20
	for range 100 * number {
		env.Rand.Uint64() // Each run must have its own streams and attempts.
	}
	r.Machine = New(env, Options{Journal: true})
	var err error
	r.log, err = disk.OpenLog(JournalOptions)
	r.must(err)
	r.must(r.log.Replay(r.Restore))
	r.Restored()
	r.stream = opened(t, r.Machine)
	return r
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) sync() {
	r.Advance(0)
	batch := r.Batch.Cut()
	r.must(r.log.Append(batch))
	r.Durable(batch.Number())
}

func (r *run) crash() *run {
	r.disk.Crash()
	return startRun(r.t, r.disk, r.number+1)
}

// offer adds sales to the stream, and lets them start.
func (r *run) offer(first, end int) {
	for n := first; n < end; n++ {
		r.stream.requests.Append(sale(n).AppendHead(nil), nil)
	}
	r.store.changed(r.stream)
	r.sync()
}

// sell runs sales, and has the terminal acknowledge their replies.
func (r *run) sell(first, end int) {
	r.offer(first, end)
	for d := new(Delivery); r.Next(d); {
		r.Answer(d.Stream, d.Seq, wire.Replied, d.Key)
	}
	r.sync()
	r.acknowledge(r.stream, wire.Acked{Outcomes: r.stream.started})
}

// retry returns what becomes of a new request for each of the sales.
func (r *run) retry(first, end int) (fates []string) {
	before := r.stream.started
	r.offer(first, end)
	for d := new(Delivery); r.Next(d); {
		r.Answer(d.Stream, d.Seq, wire.Replied, fmt.Append(nil, "ran, flagged ", d.Redelivered))
	}
	for seq := before + 1; seq <= r.stream.started; seq++ {
		fates = append(fates, string(r.stream.answers.Item(seq)[1:]))
	}
	if len(fates) != end-first {
		r.t.Fatalf("%d of %d retries were answered", len(fates), end-first)
	}
	return fates
}

func (r *run) expectStored(end int) {
	r.t.Helper()
	for n, fate := range r.retry(0, end) {
		if fate != string(sale(n).Key) {
			r.t.Fatalf("the retry of sale %d: %q", n, fate)
		}
	}
}

func TestKeysOutliveACrashAtAnyStepOfACheckpoint(t *testing.T) {
	const sales, steps = 5000, 4
	for crashAt := range steps + 1 {
		r := startRun(t, simdisk.New(uint64(crashAt)), 0)
		r.sell(0, sales)
		// Two more may start. The journal never learns that the first does.
		r.offer(sales, sales+2)
		r.checkpoint(func(s *Stream) wire.Seq { return s.requests.Have() })
		for range crashAt {
			r.sync()
		}
		if first, _ := r.log.Bounds(); crashAt == steps && first < sales {
			t.Fatalf("after the checkpoint the journal still begins at entry %d", first)
		}
		r.Next(new(Delivery))

		// The doubts must outlive a second crash, when their stream has gone.
		r = r.crash()
		for s := range r.streams.All() {
			r.end(s, Expired)
		}
		r.sync()
		r = r.crash()
		r.expectStored(sales)
		if got := fmt.Sprintf("%q", r.retry(sales, sales+3)); got != `["ran, flagged true" "ran, flagged true" "ran, flagged false"]` {
			t.Fatalf("after a crash at step %d: %s", crashAt, got)
		}
	}
}

func TestACleanStopKeepsKeysAndDoubtsOnlyWhatStarted(t *testing.T) {
	const sales = 5000
	r := startRun(t, simdisk.New(1), 0)
	r.sell(0, sales)
	r.offer(sales, sales+2)
	r.Next(new(Delivery))
	r.Stop()
	r.must(r.log.Append(r.Batch.Cut()))
	r.must(r.log.Close())
	r = startRun(t, r.disk, 1)
	r.expectStored(sales)
	if got := fmt.Sprintf("%q", r.retry(sales, sales+2)); got != `["ran, flagged true" "ran, flagged false"]` {
		t.Fatal(got)
	}
}
