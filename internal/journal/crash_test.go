package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

var small = journal.Options{Format: "test", Version: 1, SegmentBytes: 8 << 10}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// contents is what a log holds.
type contents struct {
	start   journal.Position
	entries [][]byte
}

func (c contents) next() journal.Position { return c.start + journal.Position(len(c.entries)) }

func (c contents) from(p journal.Position) contents { return contents{p, c.entries[p-c.start:]} }

func (c contents) equal(o contents) bool {
	return c.start == o.start && slices.EqualFunc(c.entries, o.entries, bytes.Equal)
}

func read(l *journal.Log) (c contents) {
	c.start, _ = l.Bounds()
	check(l.Replay(func(e journal.Entry) error {
		c.entries = append(c.entries, slices.Clone(e.Data))
		return nil
	}))
	return c
}

// randomBatch returns a batch, and what a log that held c holds after it.
func randomBatch(r *rand.Rand, c contents) (journal.Batch, contents) {
	var b journal.Batch
	c.entries = slices.Clone(c.entries)
	for range r.IntN(5) {
		switch r.IntN(30) {
		case 0:
			b.Checkpoint()
			c = c.from(c.next())
		case 1:
			p := c.start + journal.Position(r.IntN(len(c.entries)+1))
			b.DropBefore(p)
			c = c.from(p)
		}
		entry := make([]byte, r.IntN([]int{2, 200, 200, 2000, 2000, 12000}[r.IntN(6)]))
		// Entries of zeros are the ones that resemble a torn write.
		for i := range entry[:len(entry)*r.IntN(3)/2] {
			entry[i] = byte(r.Uint32())
		}
		b.Add(entry)
		c.entries = append(c.entries, entry)
	}
	return b, c
}

// A history drives one disk through many runs, and knows what it may hold.
type history struct {
	rand    *rand.Rand
	disk    *simdisk.Disk
	allowed []contents // These are the last durable state, and each one tried since.
	stops   []journal.Stop
	seen    map[string]int
}

func (h *history) run() error {
	h.disk.Inject(simdisk.Fault(h.rand.IntN(4)), h.rand.IntN(1+h.rand.IntN(80)))
	h.disk.SetCapacity(int64(h.rand.IntN(8)/7) * (30 << 10))
	l, err := h.disk.OpenLog(small)
	if err != nil {
		h.stops = append(h.stops, journal.Crashed)
		return h.failed("open", err)
	}
	got := read(l)
	i := slices.IndexFunc(h.allowed, got.equal)
	if i < 0 {
		return fmt.Errorf("holds [%d, %d); durable was [%d, %d)", got.start, got.next(), h.allowed[0].start, h.allowed[0].next())
	}
	if !slices.Contains(h.stops, l.LastStop()) {
		return fmt.Errorf("last stop is %s, want one of %v", l.LastStop(), h.stops)
	}
	h.seen[fmt.Sprint(l.LastStop(), " kept ", i > 0, " lost ", i < len(h.allowed)-1)]++
	h.allowed, h.stops = []contents{got}, []journal.Stop{journal.Crashed}
	for range h.rand.IntN(12) {
		batches := make([]journal.Batch, 1+h.rand.IntN(3))
		for i := range batches {
			batches[i], got = randomBatch(h.rand, got)
			h.allowed = append(h.allowed, got)
		}
		if err := l.Append(batches...); err != nil {
			if again := l.Append(journal.Batch{}); !errors.Is(again, err) {
				return fmt.Errorf("the error did not stick: %w", err)
			}
			return h.failed("append", l.Close())
		}
		h.allowed = []contents{got}
		if _, err := h.disk.Open(); !errors.Is(err, journal.ErrLocked) {
			return errors.New("an append succeeded although the process was stopped during it")
		}
	}
	if h.rand.IntN(2) == 0 {
		h.disk.Kill()
		return nil
	}
	if err := l.Close(); err != nil {
		h.stops = append(h.stops, journal.Clean)
		return h.failed("close", err)
	}
	h.stops = []journal.Stop{journal.Clean}
	return nil
}

// failed accepts only the errors that the disk was told to cause.
func (h *history) failed(op string, err error) error {
	for _, cause := range []error{simdisk.ErrStopped, syscall.EIO, syscall.ENOSPC} {
		if errors.Is(err, cause) {
			h.seen[op+": "+cause.Error()]++
			return nil
		}
	}
	return fmt.Errorf("%s gave an unexpected result: %w", op, err)
}

func TestFaultsLoseNothingDurable(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(600) {
		h := history{
			rand: rand.New(rand.NewPCG(seed, 1)), disk: simdisk.New(seed), seen: seen,
			allowed: []contents{{start: 1}}, stops: []journal.Stop{journal.Fresh},
		}
		for run := range 20 {
			if err := h.run(); err != nil {
				t.Fatalf("seed %d, run %d: %v", seed, run, err)
			}
			if h.rand.IntN(2) == 0 {
				h.disk.Crash()
			}
		}
	}
	for _, want := range []string{
		"clean kept false lost false", "crashed kept true lost false", "crashed kept false lost true",
		"open: " + simdisk.ErrStopped.Error(), "append: " + syscall.EIO.Error(), "append: " + syscall.ENOSPC.Error(),
	} {
		if seen[want] == 0 {
			t.Errorf("no run reached %q: %v", want, seen)
		}
	}
}

func TestReadByPosition(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 2))
		l := must(simdisk.New(seed).OpenLog(journal.Options{Format: "test", SegmentBytes: 4096 << seed}))
		reader, c := l.NewReader(), contents{start: 1}
		for range 400 {
			var b journal.Batch
			b, c = randomBatch(r, c)
			check(l.Append(b))
			for range 5 {
				p := c.start - 1 + journal.Position(r.IntN(len(c.entries)+2))
				e, err := reader.Read(p)
				var ok bool
				switch {
				case p < c.start:
					ok = errors.Is(err, journal.ErrDropped)
				case p == c.next():
					ok = errors.Is(err, io.EOF)
				default:
					ok = err == nil && bytes.Equal(e.Data, c.entries[p-c.start])
				}
				if !ok {
					t.Fatalf("seed %d: entry %d of [%d, %d): %d bytes, %v", seed, p, c.start, c.next(), len(e.Data), err)
				}
			}
		}
	}
}
