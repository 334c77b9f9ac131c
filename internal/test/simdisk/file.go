package simdisk

import (
	"io"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/understudy-ha/understudy/internal/journal"
)

const sector = journal.SectorBytes

// An inode is a file's contents. Always: len(stored) <= len(cached).
type inode struct {
	cached []byte
	stored []byte
	dirty  []int // The sectors at these offsets were written since the last sync.
}

func extend(b []byte, size int) []byte { return append(b, make([]byte, max(size-len(b), 0))...) }

// flush stores the dirty sectors that pass, and forgets that any was dirty.
func (n *inode) flush(pass func() bool) {
	for _, at := range n.dirty {
		if at < len(n.stored) && pass() {
			copy(n.stored[at:min(at+sector, len(n.stored))], n.cached[at:])
		}
	}
	n.dirty = n.dirty[:0]
}

// tear stores some of the dirty sectors: none, a few, most or all.
func (n *inode) tear(r *rand.Rand) {
	n.stored = extend(n.stored, len(n.stored)+r.IntN(3)*(len(n.cached)-len(n.stored))/2)
	share := r.IntN(5)
	n.flush(func() bool { return r.IntN(4) < share })
}

func (n *inode) crash(r *rand.Rand) {
	n.tear(r)
	n.cached = slices.Clone(n.stored)
}

// A file is one process's handle on an inode.
type file struct {
	*inode
	dir *dir
}

func (f *file) ReadAt(b []byte, offset int64) (n int, err error) {
	err = f.dir.look(func() error {
		n = copy(b, f.cached[min(int(offset), len(f.cached)):])
		if n < len(b) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) WriteAt(b []byte, offset int64) (n int, err error) {
	err = f.dir.alter(func(fault Fault) (err error) {
		d, at := f.dir.disk, int(offset)
		n = len(b)
		if fault != 0 {
			n = min(n, d.rand.IntN(n/sector+2)*sector)
		}
		if d.capacity > 0 {
			if room := len(f.cached) + int(max(d.capacity-d.used(), 0)) - at; n > room {
				n, err = max(room, 0)/sector*sector, syscall.ENOSPC
			}
		}
		if n == 0 {
			return err
		}
		f.cached = extend(f.cached, at+n)
		copy(f.cached[at:], b[:n])
		for s := at / sector * sector; s < at+n; s += sector {
			f.dirty = append(f.dirty, s)
		}
		return err
	})
	return n, err
}

func (f *file) Sync() error {
	return f.dir.alter(func(fault Fault) error {
		switch fault {
		case IOError:
			f.tear(f.dir.disk.rand)
		case PowerCut, Kill:
		default:
			f.stored = extend(f.stored, len(f.cached))
			f.flush(func() bool { return true })
			f.dir.disk.syncs++
		}
		return nil
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.dir.look(func() error {
		size = int64(len(f.cached))
		return nil
	})
	return size, err
}

func (f *file) Close() error { return nil }
