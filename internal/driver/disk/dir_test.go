package disk

import (
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/journal"
)

// A stingyDir has no descriptor for two creations in three.
type stingyDir struct {
	journal.Dir
	tries *int
}

func (d stingyDir) Create(name string) (journal.File, error) {
	*d.tries++
	if *d.tries%3 != 0 {
		return nil, syscall.EMFILE
	}
	return d.Dir.Create(name)
}

func TestAShortageOfDescriptorsIsWaitedOut(t *testing.T) {
	dir, err := journal.OpenDir(t.TempDir(), "test")
	if err != nil {
		t.Fatal(err)
	}
	before := Reads()
	j, err := Open(stingyDir{dir, new(int)}, Options{Format: journal.Options{Format: "test"}, Batch: new(journal.Batch),
		Restore: func(*journal.Log) error { return nil }, Wake: func() {}})
	if err != nil {
		t.Fatal(err)
	}
	if err := j.Close(); err != nil || Reads() == before {
		t.Errorf("closed with %v, after %d reads", err, Reads()-before)
	}
}
