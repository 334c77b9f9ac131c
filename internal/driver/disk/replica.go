package disk

import (
	"errors"
	"syscall"

	"github.com/understudy-ha/understudy/internal/journal"
)

// OpenReplica is [Open] for a machine that can serve without writing, because others
// hold the same. If the disk is full or read-only, the machine is restored all the
// same, and its journal has failed from the start. That takes a second look at the
// directory, which reopen gives.
func OpenReplica(dir journal.Dir, reopen func() (journal.Dir, error), opts Options) (*Journal, error) {
	j, failure := Open(dir, opts)
	if !errors.Is(failure, syscall.EROFS) && !errors.Is(failure, syscall.ENOSPC) && !errors.Is(failure, syscall.EDQUOT) {
		return j, failure
	}
	dir, err := reopen()
	if err != nil {
		return nil, err
	}
	j, err = restore(journal.OpenToRead, dir, opts)
	if err != nil {
		return nil, err
	}
	j.Fail(failure)
	return j, nil
}
