package journal_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
)

func TestALiveJournalIsReadWhileItGrowsAndShrinks(t *testing.T) {
	const kept, reads = 40, 60
	state, opts := t.TempDir(), journal.Options{Format: "test", Version: 1, SegmentBytes: 32 << 10}
	entryAt := func(p journal.Position) []byte { return bytes.Repeat([]byte{byte(p) | 1}, 1500+int(p%7)*300) }
	dir, err := journal.OpenDir(state, "log")
	if err != nil {
		t.Fatal(err)
	}
	log, err := journal.Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	var stop atomic.Bool
	var writing sync.WaitGroup
	writing.Go(func() {
		defer stop.Store(true)
		var batch journal.Batch
		for p := journal.Position(1); !stop.Load() && log.Append(batch.Cut()) == nil; p++ {
			batch.Add(entryAt(p))
			batch.DropBefore(max(p, kept) - kept)
		}
	})
	defer func() {
		stop.Store(true)
		writing.Wait()
		if err := log.Close(); err != nil {
			t.Error(err)
		}
	}()

	for range reads {
		_, durable := log.Bounds()
		live, err := journal.OpenLive(filepath.Join(state, "log"), opts)
		if err != nil {
			t.Fatal(err)
		}
		_, end := live.Bounds()
		if end < durable {
			t.Fatalf("the view ends at %d, and the log had reached %d", end, durable)
		}
		// The writer goes on for long enough to delete what some of the views begin with.
		for _, now := log.Bounds(); now < end+kept/4 && !stop.Load(); _, now = log.Bounds() {
			time.Sleep(time.Millisecond)
		}
		err = live.Replay(func(e journal.Entry) error {
			if !bytes.Equal(e.Data, entryAt(e.Position)) {
				t.Errorf("entry %d is not what was written", e.Position)
			}
			return nil
		})
		if err := errors.Join(err, live.Abandon()); err != nil {
			t.Fatal(err)
		}
	}
}
