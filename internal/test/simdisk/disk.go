// Package simdisk is an in-memory journal directory that fails as disks do,
// in ways chosen by a seed.
package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/understudy-ha/understudy/internal/journal"
)

// ErrStopped is what a process that was killed or lost power gets from then on.
var ErrStopped = errors.New("simdisk: the process has stopped")

// A Fault is something that goes wrong in the middle of a change to the disk.
type Fault int

// The faults that [Disk.Inject] takes.
const (
	PowerCut Fault = iota + 1 // It acts as Disk.Crash does.
	Kill                      // It acts as Disk.Kill does.
	IOError                   // One call fails with EIO. A sync that fails forgets its unwritten sectors, as Linux does.
)

// A Disk holds one directory, and outlives the processes that open it.
type Disk struct {
	mu       sync.Mutex
	rand     *rand.Rand
	files    map[string]*inode // A process sees these.
	durable  map[string]*inode
	changes  []change // Applied to durable, they give files.
	holder   *dir     // This process has the lock.
	capacity int64
	fault    Fault
	fuse     int
	syncs    int
}

// A change removes one name, links another, or does both at once.
type change struct {
	remove, link string
	file         *inode
}

func (c change) apply(files map[string]*inode) {
	delete(files, c.remove)
	if c.file != nil {
		files[c.link] = c.file
	}
}

// New returns an empty disk of unlimited size.
func New(seed uint64) *Disk {
	return &Disk{
		rand:  rand.New(rand.NewPCG(seed, 0)),
		files: map[string]*inode{}, durable: map[string]*inode{},
	}
}

// Open is [journal.OpenDir] for a new process.
func (d *Disk) Open() (journal.Dir, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.holder != nil {
		return nil, journal.ErrLocked
	}
	d.holder = &dir{d}
	return d.holder, nil
}

// OpenLog opens the journal on the disk for a new process.
func (d *Disk) OpenLog(opts journal.Options) (*journal.Log, error) {
	dir, err := d.Open()
	if err != nil {
		return nil, err
	}
	return journal.Open(dir, opts)
}

// Kill ends the process. What it did not sync stays visible, and unsynced.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holder = nil
}

// Crash cuts the power. Any subset of the unsynced sectors, file sizes and
// directory changes survives.
func (d *Disk) Crash() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crash()
}

func (d *Disk) crash() {
	d.holder = nil
	for _, c := range d.changes {
		if d.rand.IntN(2) == 0 {
			c.apply(d.durable)
		}
	}
	d.changes, d.files = nil, maps.Clone(d.durable)
	for _, name := range d.names() {
		d.files[name].crash(d.rand)
	}
}

// Inject lets after more changes (writes, syncs, creations, renames and
// removals) succeed, and has the fault strike during the next. It replaces a
// fault that has not struck yet; fault 0 only does that.
func (d *Disk) Inject(fault Fault, after int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault, d.fuse = fault, after
}

// SetCapacity makes files fail to grow beyond a total size. 0 lifts the limit.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Syncs counts the file syncs that succeeded.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// Files returns a copy of every file.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := make(map[string][]byte, len(d.files))
	for name, f := range d.files {
		files[name] = slices.Clone(f.cached)
	}
	return files
}

// Put durably replaces a file's contents behind the journal's back. Nil
// removes the file.
func (d *Disk) Put(name string, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := change{remove: name, link: name}
	if data != nil {
		c.file = &inode{cached: slices.Clone(data), stored: slices.Clone(data)}
	}
	c.apply(d.files)
	c.apply(d.durable)
	d.changes = append(d.changes, c)
}

// Rot flips one stored bit, in a sector that is not all zeros, and tells where.
// The name is empty if there is no such sector.
func (d *Disk) Rot() (name string, offset int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := 0
	for _, candidate := range d.names() {
		stored := d.files[candidate].stored
		for at := 0; at+sector <= len(stored); at += sector {
			if slices.Max(stored[at:at+sector]) == 0 {
				continue
			}
			seen++
			if d.rand.IntN(seen) == 0 {
				name, offset = candidate, int64(at+d.rand.IntN(sector))
			}
		}
	}
	if f := d.files[name]; f != nil {
		bit := byte(1) << d.rand.IntN(8)
		f.stored[offset] ^= bit
		f.cached[offset] ^= bit
	}
	return name, offset
}

func (d *Disk) names() []string { return slices.Sorted(maps.Keys(d.files)) }

func (d *Disk) used() (size int64) {
	for _, f := range d.files {
		size += int64(len(f.cached))
	}
	return size
}

// A dir is one process's handle on the disk.
type dir struct{ disk *Disk }

// look runs an operation that changes nothing.
func (p *dir) look(op func() error) error {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	if p.disk.holder != p {
		return ErrStopped
	}
	return op()
}

// alter runs an operation that a fault may strike, and tells it of that fault.
func (p *dir) alter(op func(Fault) error) error {
	return p.look(func() error {
		d := p.disk
		d.fuse--
		if d.fault == 0 || d.fuse >= 0 {
			return op(0)
		}
		fault := d.fault
		d.fault = 0
		_ = op(fault) // The fault's error is the one reported.
		switch fault {
		case PowerCut:
			d.crash()
		case Kill:
			d.holder = nil
		case IOError:
			return syscall.EIO
		}
		return ErrStopped
	})
}

// relink changes the directory. Under a fault, the change may not happen.
func (p *dir) relink(c change, fault Fault) {
	if d := p.disk; fault == 0 || d.rand.IntN(2) == 0 {
		c.apply(d.files)
		d.changes = append(d.changes, c)
	}
}

func (p *dir) Path() string { return "simdisk" }

func (p *dir) List() (names []string, err error) {
	err = p.look(func() error {
		names = p.disk.names()
		return nil
	})
	return names, err
}

func (p *dir) Open(name string) (journal.File, error) {
	f := &file{dir: p}
	if err := p.look(func() error {
		f.inode = p.disk.files[name]
		if f.inode == nil {
			return fs.ErrNotExist
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return f, nil
}

func (p *dir) Create(name string) (journal.File, error) {
	f := &file{dir: p, inode: &inode{}}
	if err := p.alter(func(fault Fault) error {
		if p.disk.files[name] != nil {
			return fs.ErrExist
		}
		p.relink(change{link: name, file: f.inode}, fault)
		return nil
	}); err != nil {
		return nil, err
	}
	return f, nil
}

func (p *dir) Rename(from, to string) error {
	return p.alter(func(fault Fault) error {
		f := p.disk.files[from]
		if f == nil {
			return fs.ErrNotExist
		}
		p.relink(change{remove: from, link: to, file: f}, fault)
		return nil
	})
}

func (p *dir) Remove(name string) error {
	return p.alter(func(fault Fault) error {
		if p.disk.files[name] == nil {
			return fs.ErrNotExist
		}
		p.relink(change{remove: name}, fault)
		return nil
	})
}

func (p *dir) Sync() error {
	return p.alter(func(fault Fault) error {
		if d := p.disk; fault == 0 {
			d.changes, d.durable = nil, maps.Clone(d.files)
		}
		return nil
	})
}

func (p *dir) Close() error {
	_ = p.look(func() error { // A stopped process has lost its lock already.
		p.disk.holder = nil
		return nil
	})
	return nil
}
