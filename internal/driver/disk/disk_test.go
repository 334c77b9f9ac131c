package disk_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

// An owner is the least machine that has a journal.
type owner struct {
	*disk.Journal
	batch    journal.Batch
	restored []string
	woken    chan struct{}
}

func open(t *testing.T, d *simdisk.Disk, refusal error) (*owner, error) {
	t.Helper()
	dir, err := d.Open()
	if err != nil {
		t.Fatal(err)
	}
	o := &owner{woken: make(chan struct{}, 100)}
	o.Journal, err = disk.Open(dir, disk.Options{Format: journal.Options{Format: "test", Version: 1}, Batch: &o.batch,
		Wake: func() { o.woken <- struct{}{} },
		Restore: disk.Replay(func(e journal.Entry) error {
			o.restored = append(o.restored, string(e.Data))
			return refusal
		})})
	return o, err
}

func reopen(t *testing.T, d *simdisk.Disk, stop journal.Stop, entries ...string) *owner {
	t.Helper()
	o, err := open(t, d, nil)
	if err != nil {
		t.Fatal(err)
	}
	if o.LastStop() != stop || !slices.Equal(o.restored, entries) {
		t.Fatalf("found %q after a %s stop, want %q after a %s one", o.restored, o.LastStop(), entries, stop)
	}
	return o
}

// write submits an entry, and reports whether it was durable at the next wake.
func (o *owner) write(entry string) bool {
	number := o.batch.Number()
	o.batch.Add([]byte(entry))
	o.Submit()
	<-o.woken
	return o.Durable() >= number
}

func TestCloseWritesTheLastBatchAndAbandonDoesNot(t *testing.T) {
	d := simdisk.New(1)
	o := reopen(t, d, journal.Fresh)
	if !o.write("one") {
		t.Fatal("woken before the batch was durable")
	}
	o.batch.Add([]byte("two"))
	if err := o.Close(); err != nil {
		t.Fatal(err)
	}
	o = reopen(t, d, journal.Clean, "one", "two")
	o.batch.Add([]byte("three"))
	o.Abandon()
	reopen(t, d, journal.Crashed, "one", "two").Abandon()
}

func TestAFailedRestoreReleasesTheDirectory(t *testing.T) {
	d, refusal := simdisk.New(1), errors.New("unreadable")
	o := reopen(t, d, journal.Fresh)
	o.write("one")
	o.Abandon()
	if _, err := open(t, d, refusal); !errors.Is(err, refusal) || disk.Damaged(err) {
		t.Fatalf("got %v", err)
	}
	reopen(t, d, journal.Crashed, "one").Abandon()
}

func TestNothingBecomesDurableAfterAFailure(t *testing.T) {
	for name, fail := range map[string]func(*owner, *simdisk.Disk){
		"a write fails": func(o *owner, d *simdisk.Disk) {
			d.Kill()
			o.write("lost")
		},
		"its owner gives up": func(o *owner, _ *simdisk.Disk) {
			o.Fail(errors.New("unreadable"))
			<-o.woken
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := simdisk.New(1)
			o := reopen(t, d, journal.Fresh)
			o.write("one")
			durable := o.Durable()
			fail(o, d)
			<-o.Failed()
			first := o.Err()
			o.Fail(errors.New("a later failure"))
			o.batch.Add([]byte("late"))
			o.Submit()
			if !o.batch.Empty() {
				t.Error("the batch would grow without end")
			}
			if err := o.Close(); err == nil || !errors.Is(err, first) || o.Durable() != durable {
				t.Errorf("Close gave %v after %v, with batches durable up to %d", err, first, o.Durable())
			}
			reopen(t, d, journal.Crashed, "one").Abandon()
		})
	}
}
