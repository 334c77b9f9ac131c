package journal_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

func openReal(state string, segmentBytes int64) *journal.Log {
	return must(journal.Open(must(journal.OpenDir(state, "log")), journal.Options{Format: "test", SegmentBytes: segmentBytes}))
}

var filler [132]byte

// addCounted adds n entries of 140 bytes that each start with their position.
func addCounted(b *journal.Batch, next *journal.Position, n int) {
	for range n {
		b.End(append(binary.BigEndian.AppendUint64(b.Begin(), uint64(*next)), filler[:]...))
		*next++
	}
}

func checkCounted(e journal.Entry) error {
	if len(e.Data) != 140 || binary.BigEndian.Uint64(e.Data) != uint64(e.Position) {
		return fmt.Errorf("entry %d is % x", e.Position, e.Data)
	}
	return nil
}

// signalling returns a Writer, and a channel that is ready after each sync.
func signalling(l *journal.Log) (*journal.Writer, chan struct{}) {
	synced := make(chan struct{}, 1)
	return journal.NewWriter(l, func(_ journal.Number, err error) {
		check(err)
		select {
		case synced <- struct{}{}:
		default:
		}
	}), synced
}

func TestRealDirectory(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state", "a")
	l := openReal(state, 0)
	if _, err := journal.OpenDir(state, "log"); !errors.Is(err, journal.ErrLocked) {
		t.Fatalf("second open: %v", err)
	}
	check(l.Close())
	path := filepath.Join(state, "log")
	check(os.Chmod(path, os.ModePerm))
	l = openReal(state, 0)
	if l.LastStop() != journal.Clean || l.Size() > 64<<10 {
		t.Errorf("%s, %d bytes", l.LastStop(), l.Size())
	}
	check(l.Abandon())
	for name, want := range map[string]os.FileMode{"": 0o700, "manifest": 0o600, first: 0o600} {
		if got := must(os.Stat(filepath.Join(path, name))).Mode().Perm(); got != want {
			t.Errorf("%q has mode %o", name, got)
		}
	}
	l = openReal(state, 0)
	if l.LastStop() != journal.Crashed {
		t.Errorf("%s after Abandon", l.LastStop())
	}
	check(l.Close())
	check(os.Truncate(filepath.Join(path, first), 4096))
	_, err := journal.Open(must(journal.OpenDir(state, "log")), journal.Options{Format: "test"})
	if err == nil || !strings.Contains(err.Error(), filepath.Join(path, first)+" is damaged at offset 4096") {
		t.Errorf("truncated: %v", err)
	}
	if _, err := journal.OpenDir(path, "manifest"); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("a file as directory: %v", err)
	}
}

func TestWriterWithReaderAndDrops(t *testing.T) {
	state := t.TempDir()
	l := openReal(state, 128<<10)
	w, synced := signalling(l)
	const total, kept = 50_000, 2000
	var reading sync.WaitGroup
	reading.Go(func() {
		r := l.NewReader()
		for p := journal.Position(1); p <= total; {
			switch e, err := r.Read(p); {
			case errors.Is(err, journal.ErrDropped):
				p, _ = l.Bounds()
			case !errors.Is(err, io.EOF):
				check(errors.Join(err, checkCounted(e)))
				p++
			}
		}
		check(r.Close())
	})
	var b journal.Batch
	for next := journal.Position(1); next <= total; {
		addCounted(&b, &next, 25)
		b.DropBefore(max(next, kept) - kept)
		for !w.Submit(&b) {
			<-synced
		}
	}
	reading.Wait()
	check(w.Close(&b))
	if files := must(os.ReadDir(filepath.Join(state, "log"))); len(files) > 7 {
		t.Errorf("%d files remain", len(files))
	}
	l = openReal(state, 0)
	if start, next := l.Bounds(); start != total+1-kept || next != total+1 {
		t.Errorf("holds [%d, %d)", start, next)
	}
	check(errors.Join(l.Replay(checkCounted), l.Close()))
}

func TestFullQueueNeitherWaitsNorLoses(t *testing.T) {
	disk := simdisk.New(1)
	durable, resume := make(chan journal.Number), make(chan struct{})
	w := journal.NewWriter(must(disk.OpenLog(journal.Options{Format: "test"})), func(n journal.Number, _ error) {
		durable <- n
		<-resume
	})
	var b journal.Batch
	b.Add(nil)
	w.Submit(&b)
	<-durable
	b.Add(nil)
	for w.Submit(&b) {
		b.Add(nil)
	}
	refused := b.Number()
	if b.Empty() || w.Backlog() != 4*int(refused-2) {
		t.Fatalf("batch %d: empty %t, backlog %d", refused, b.Empty(), w.Backlog())
	}
	close(resume)
	if got := <-durable; got != refused-1 {
		t.Fatalf("one sync covered batches up to %d, want %d", got, refused-1)
	}
	check(w.Close(&b))
	if got := read(must(disk.OpenLog(small))); len(got.entries) != int(refused) {
		t.Fatalf("%d entries, want %d", len(got.entries), refused)
	}
}

func TestWriterReportsFullDisk(t *testing.T) {
	disk := simdisk.New(1)
	disk.SetCapacity(30 << 10)
	errs := make(chan error)
	var durable journal.Number
	w := journal.NewWriter(must(disk.OpenLog(small)), func(n journal.Number, err error) {
		durable = n
		errs <- err
	})
	var (
		b   journal.Batch
		err error
	)
	for err == nil {
		b.Add(filler[:])
		w.Submit(&b)
		err = <-errs
	}
	if !errors.Is(err, syscall.ENOSPC) || !errors.Is(w.Close(&b), syscall.ENOSPC) {
		t.Fatal(err)
	}
	l := must(disk.OpenLog(small))
	if got := len(read(l).entries); got != int(durable) || l.LastStop() != journal.Crashed {
		t.Fatalf("%d entries of %d, %s", got, durable, l.LastStop())
	}
}

func TestCommitsDoNotAllocate(t *testing.T) {
	w, synced := signalling(openReal(t.TempDir(), 0))
	var b journal.Batch
	next := journal.Position(1)
	turn := func() {
		addCounted(&b, &next, 3)
		w.Submit(&b)
		<-synced
	}
	turn()
	turn()
	if allocs := testing.AllocsPerRun(50, turn); allocs != 0 {
		t.Errorf("%v allocations per commit", allocs)
	}
	check(w.Close(&b))
}

const childState = "JOURNAL_TEST_STATE"

// TestMain doubles as the process that TestKilledProcess kills.
func TestMain(m *testing.M) {
	state := os.Getenv(childState)
	if state == "" {
		os.Exit(m.Run())
	}
	l := openReal(state, 1<<20)
	w, synced := signalling(l)
	_, next := l.Bounds()
	var b journal.Batch
	for range 100_000 { // The pipe fills long before.
		addCounted(&b, &next, 500)
		b.DropBefore(max(next, 10_000) - 10_000)
		w.Submit(&b)
		for w.Backlog() > 1<<19 {
			<-synced
		}
		_, durable := l.Bounds()
		must(fmt.Fprintln(os.Stdout, durable))
	}
}

func TestKilledProcess(t *testing.T) {
	state := t.TempDir()
	for round := range 8 {
		child := exec.CommandContext(t.Context(), must(os.Executable()))
		child.Env, child.Stderr = append(os.Environ(), childState+"="+state), os.Stderr
		out := bufio.NewReader(must(child.StdoutPipe()))
		check(child.Start())
		var durable journal.Position
		for range 10 + 7*round {
			must(fmt.Fscanln(out, &durable))
		}
		check(child.Process.Kill())
		if child.Wait() == nil {
			t.Fatal("the child ended unkilled")
		}
		l := openReal(state, 0)
		if _, next := l.Bounds(); next < durable || l.LastStop() != journal.Crashed {
			t.Fatalf("round %d: next is %d, was %d; %s", round, next, durable, l.LastStop())
		}
		check(errors.Join(l.Replay(checkCounted), l.Close()))
	}
}

func BenchmarkWriter(b *testing.B) {
	w, synced := signalling(openReal(b.TempDir(), 0))
	var batch journal.Batch
	next := journal.Position(1)
	b.SetBytes(400 * 140)
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		addCounted(&batch, &next, 400)
		batch.DropBefore(max(next, 500_000) - 500_000)
		w.Submit(&batch)
		for w.Backlog() > 8<<20 {
			<-synced
		}
	}
	check(w.Close(&batch))
}

func BenchmarkCommit(b *testing.B) {
	w, synced := signalling(openReal(b.TempDir(), 0))
	var batch journal.Batch
	for b.Loop() {
		batch.Add(filler[:])
		w.Submit(&batch)
		<-synced
	}
	check(w.Close(&batch))
}
