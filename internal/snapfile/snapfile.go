// Package snapfile keeps the newest snapshot of a replicated state in a directory. A
// snapshot is one file, named for the last entry of the log that it includes. It gets
// that name only once it is whole and synced, so a crash leaves the old one or the new.
//
// Every function waits for the disk. One Save, one incoming snapshot and any number of
// readers may be under way at once.
//
// # The file
//
// Its name is the entry's index, as 16 hexadecimal digits, and ".snapshot". It holds
// "understudy snapshot" and a line feed, the version u16 (1), that index u64, the content, and
// a CRC-32C of all that u32. Numbers are big-endian. Package replica specifies the content.
package snapfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/journal"
)

const (
	magic   = "understudy snapshot\n"
	version = 1
	// The header has the magic, the version and the index. A CRC-32C of all else ends the file.
	headerBytes  = len(magic) + 2 + 8
	trailerBytes = 4

	nameFormat = "%016x.snapshot"
	saving     = "saving"
	incoming   = "incoming"

	bufferBytes = 256 << 10
)

var (
	// ErrDamaged means that a snapshot's bytes are not those that were written.
	ErrDamaged = errors.New("it is damaged")
	errStopped = errors.New("the node is stopping")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Info describes a snapshot. The zero value is none.
type Info struct {
	Index uint64
	Size  int64
}

func (i Info) name() string { return fmt.Sprintf(nameFormat, i.Index) }

// A Store is a directory of snapshots.
type Store struct {
	dir      journal.Dir
	incoming *draft
	stopped  atomic.Bool
}

// New returns the store in dir, which it owns from then on.
func New(dir journal.Dir) *Store { return &Store{dir: dir} }

// Stop makes whatever is being read or written fail soon.
func (s *Store) Stop() { s.stopped.Store(true) }

// Close releases the directory. Nothing else may be under way.
func (s *Store) Close() error {
	s.incoming.abandon()
	return s.dir.Close()
}

// list returns the snapshots' indexes in ascending order.
func (s *Store) list() (indexes []uint64, _ error) {
	names, err := s.dir.List()
	for _, name := range names {
		var i Info
		if _, err := fmt.Sscanf(name, nameFormat, &i.Index); err == nil && i.name() == name {
			indexes = append(indexes, i.Index)
		}
	}
	slices.Sort(indexes)
	return indexes, err
}

// Newest returns the newest snapshot, if there is any. That one survives a power cut from then on.
func (s *Store) Newest() (Info, error) {
	indexes, err := s.list()
	if err != nil || len(indexes) == 0 {
		return Info{}, err
	}
	// The process that gave it its name may have died before it synced the directory.
	if err := s.dir.Sync(); err != nil {
		return Info{}, err
	}
	i := Info{Index: slices.Max(indexes)}
	file, err := s.dir.Open(i.name())
	if err != nil {
		return Info{}, err
	}
	i.Size, err = file.Size()
	return i, errors.Join(err, file.Close())
}

// RemoveBefore deletes the snapshots with lower indexes.
func (s *Store) RemoveBefore(index uint64) error {
	indexes, err := s.list()
	for _, old := range indexes {
		if old < index {
			err = errors.Join(err, s.remove(Info{Index: old}.name()))
		}
	}
	return errors.Join(err, s.dir.Sync())
}

func (s *Store) remove(name string) error {
	if err := s.dir.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Save stores what write writes as the snapshot after the given entry, in place of older ones.
func (s *Store) Save(index uint64, write func(io.Writer) error) (Info, error) {
	d, err := s.newDraft(saving)
	if err != nil {
		return Info{}, err
	}
	defer d.abandon()
	sum := crc32.New(castagnoli)
	w := bufio.NewWriterSize(io.MultiWriter(d, sum), bufferBytes)
	_, _ = w.Write(header(index)) // Flush repeats any error.
	if err := errors.Join(write(w), w.Flush()); err != nil {
		return Info{}, err
	}
	if _, err := d.Write(sum.Sum(nil)); err != nil {
		return Info{}, err
	}
	saved := Info{index, d.size}
	return saved, d.commit(saved)
}

func header(index uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16([]byte(magic), version), index)
}

// Load checks a whole snapshot, and only then has read read its content.
func (s *Store) Load(i Info, read func(*bufio.Reader) error) (err error) {
	file, err := s.dir.Open(i.name())
	if err != nil {
		return err
	}
	err = s.verify(file, i)
	if err == nil {
		err = read(s.reader(file, int64(headerBytes), i.Size-trailerBytes))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("snapshot %s: %w", filepath.Join(s.dir.Path(), i.name()), err)
	}
	return nil
}

func (s *Store) verify(file journal.File, i Info) error {
	if i.Size < int64(headerBytes+trailerBytes) {
		return ErrDamaged
	}
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(sum, s.reader(file, 0, i.Size-trailerBytes)); err != nil {
		return err
	}
	head, tail := make([]byte, headerBytes), make([]byte, trailerBytes)
	_, headErr := file.ReadAt(head, 0)
	_, tailErr := io.ReadFull(s.reader(file, i.Size-trailerBytes, i.Size), tail)
	if err := errors.Join(headErr, tailErr); err != nil {
		return err
	}
	switch written := binary.BigEndian.Uint16(head[len(magic):]); {
	case !slices.Equal(tail, sum.Sum(nil)):
		return ErrDamaged
	case written > version:
		return fmt.Errorf("a later release wrote it, in version %d of its format: run that release", written)
	case !slices.Equal(head, header(i.Index)):
		return ErrDamaged
	}
	return nil
}

func (s *Store) reader(file journal.File, from, to int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(stoppable{file, s}, from, to-from), bufferBytes)
}

type stoppable struct {
	file  journal.File
	store *Store
}

func (f stoppable) ReadAt(b []byte, offset int64) (int, error) {
	if f.store.stopped.Load() {
		return 0, errStopped
	}
	return f.file.ReadAt(b, offset)
}

// ReadPart returns up to n of a snapshot file's bytes, for another store to receive.
func (s *Store) ReadPart(i Info, offset int64, n int) ([]byte, error) {
	file, err := s.dir.Open(i.name())
	if err != nil {
		return nil, err
	}
	part := make([]byte, min(int64(n), i.Size-offset))
	_, err = io.ReadFull(io.NewSectionReader(file, offset, int64(len(part))), part)
	return part, errors.Join(err, file.Close())
}

// Receive takes the next part of another store's snapshot; offset zero starts afresh. With
// the last part it checks the whole, and stores it in place of older ones.
func (s *Store) Receive(i Info, offset int64, part []byte) (err error) {
	if offset == 0 {
		s.incoming.abandon()
		s.incoming, err = s.newDraft(incoming)
		if err != nil {
			return err
		}
	}
	d := s.incoming
	if _, err := d.Write(part); err != nil || d.size < i.Size {
		return err
	}
	defer d.abandon()
	if err := s.verify(d.file, i); err != nil {
		return err
	}
	return d.commit(i)
}
