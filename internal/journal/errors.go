package journal

import (
	"errors"
	"fmt"
)

var (
	// ErrLocked means that the directory is open elsewhere.
	ErrLocked = errors.New("in use by another process")
	// ErrNewer means that a later release wrote the journal.
	ErrNewer = errors.New("written by a newer release; run that release or a later one")
	// ErrDropped means that a position was read after it became obsolete.
	ErrDropped = errors.New("journal: the entry was dropped")
	// ErrClosed means that the Log was used after it was closed.
	ErrClosed = errors.New("journal: closed")
)

// A DamageError says that stored data is not what was synced.
type DamageError struct {
	File   string
	Offset int64
	Cause  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("journal: %s is damaged at offset %d: %s; check the disk, and move the directory aside to start without what it held",
		e.File, e.Offset, e.Cause)
}
