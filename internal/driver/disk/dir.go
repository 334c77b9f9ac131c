package disk

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
)

const (
	descriptorPatience = 30 * time.Second
	descriptorPoll     = 10 * time.Millisecond
)

var reads atomic.Uint64

// Reads counts the reads of all the process's journals. It rises while one is recovered.
func Reads() uint64 { return reads.Load() }

// A patientDir waits out a shortage of descriptors, which would end its journal for
// good. Its files count their reads.
type patientDir struct{ journal.Dir }

func (d patientDir) Open(name string) (journal.File, error) { return patiently(d.Dir.Open, name) }

func (d patientDir) Create(name string) (journal.File, error) { return patiently(d.Dir.Create, name) }

func patiently(open func(string) (journal.File, error), name string) (journal.File, error) {
	for deadline := time.Now().Add(descriptorPatience); ; time.Sleep(descriptorPoll) {
		file, err := open(name)
		if err == nil {
			return countedFile{file}, nil
		}
		if short := errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE); !short || time.Now().After(deadline) {
			return nil, err
		}
	}
}

type countedFile struct{ journal.File }

func (f countedFile) ReadAt(b []byte, offset int64) (int, error) {
	reads.Add(1)
	return f.File.ReadAt(b, offset)
}
