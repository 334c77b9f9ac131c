package journal

import (
	"errors"
	"io/fs"
	"syscall"
)

// Sync skips the timestamps, which would cost a second write per commit.
// Other systems use the Sync of os.File.
func (f osFile) Sync() error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}
