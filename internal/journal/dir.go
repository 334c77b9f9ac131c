package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/understudy-ha/understudy/internal/durable"
)

// A Dir is the directory of one journal. It is safe for concurrent use.
type Dir interface {
	// Path names the directory in errors.
	Path() string
	List() ([]string, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Create makes a file that does not exist yet.
	Create(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// Sync makes earlier calls of Create, Rename and Remove durable.
	Sync() error
	Close() error
}

// A File is a file in a [Dir].
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the file's contents and size durable.
	Sync() error
}

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// OpenDir opens the subdirectory name of a state directory, making both if
// need be. It restricts the subdirectory to the user and locks it until Close.
func OpenDir(state, name string) (Dir, error) {
	path := filepath.Join(state, name)
	f, err := lockDir(path)
	if err != nil {
		return nil, fmt.Errorf("journal %s: %w", path, err)
	}
	return osDir{f}, nil
}

func lockDir(path string) (*os.File, error) {
	// A directory that vanished in a crash would look like a fresh start.
	if err := durable.MkdirAll(path, dirMode); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Clean(path), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		err = ErrLocked
	case err == nil:
		err = f.Chmod(dirMode)
	}
	if err != nil && !errors.Is(err, syscall.EROFS) { // What a read-only disk holds can still be read.
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

type osDir struct{ *os.File }

func (d osDir) Path() string { return d.Name() }

func (d osDir) join(name string) string { return filepath.Join(d.Name(), name) }

func (d osDir) List() ([]string, error) { return listDir(d.Name()) }

func listDir(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (d osDir) Open(name string) (File, error) {
	file, refusal := d.open(name, 0)
	if !errors.Is(refusal, syscall.EROFS) {
		return file, refusal
	}
	f, err := os.Open(d.join(name))
	if err != nil {
		return nil, err
	}
	return readOnlyFile{osFile{f}, refusal}, nil
}

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_EXCL) }

func (d osDir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.join(name), os.O_RDWR|flags, fileMode)
	if err != nil {
		return nil, err
	}
	return forWriting(f), nil
}

func (d osDir) Rename(from, to string) error { return os.Rename(d.join(from), d.join(to)) }

func (d osDir) Remove(name string) error { return os.Remove(d.join(name)) }

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

// A readOnlyFile is on a read-only disk. Each write fails with the reason.
type readOnlyFile struct {
	osFile
	refusal error
}

func (f readOnlyFile) WriteAt([]byte, int64) (int, error) { return 0, f.refusal }
