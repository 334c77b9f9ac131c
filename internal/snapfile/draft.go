package snapfile

import (
	"errors"

	"github.com/understudy-ha/understudy/internal/journal"
)

// syncEvery keeps a large snapshot from piling up in the page cache, where the log's
// next sync would have to wait behind it.
const syncEvery = 2 << 20

// A draft is a snapshot that is being written, under a name that no reader looks for.
type draft struct {
	store        *Store
	name         string
	file         journal.File // It is nil once the draft is committed or abandoned.
	size, synced int64
}

func (s *Store) newDraft(name string) (*draft, error) {
	if err := s.remove(name); err != nil { // A crash may have left one.
		return nil, err
	}
	file, err := s.dir.Create(name)
	if err != nil {
		return nil, err
	}
	return &draft{store: s, name: name, file: file}, nil
}

func (d *draft) Write(b []byte) (written int, _ error) {
	for written < len(b) {
		if d.store.stopped.Load() {
			return written, errStopped
		}
		n, err := d.file.WriteAt(b[written:min(len(b), written+syncEvery)], d.size)
		written += n
		d.size += int64(n)
		if err == nil && d.size-d.synced >= syncEvery {
			d.synced = d.size
			err = d.file.Sync()
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// commit removes the older snapshots only once this one would survive a crash.
func (d *draft) commit(i Info) error {
	dir := d.store.dir
	if err := d.file.Sync(); err != nil {
		return err
	}
	if err := dir.Rename(d.name, i.name()); err != nil {
		return err
	}
	err := errors.Join(d.file.Close(), dir.Sync())
	d.file = nil
	if err != nil {
		return err
	}
	// An error here would leave the caller with an older snapshot that may be gone. The next commit tries again.
	_ = d.store.RemoveBefore(i.Index)
	return nil
}

// abandon gives a draft's space back, unless it is nil or has been committed.
func (d *draft) abandon() {
	if d == nil || d.file == nil {
		return
	}
	// The next draft removes whatever is left.
	_ = d.file.Close()
	_ = d.store.remove(d.name)
	d.file = nil
}
