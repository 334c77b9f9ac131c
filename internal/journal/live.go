package journal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// liveAttempts tells damage, which stays, from what a reader sees beside a write.
const liveAttempts = 5

var errView = errors.New("it is open only for reading")

// OpenLive reads a journal that another process may be writing, as it is at one moment.
// It takes no lock and changes nothing. The Log ends with [Log.Abandon].
func OpenLive(path string, opts Options) (*Log, error) {
	for attempt := 1; ; attempt++ {
		v := newView(path)
		l, err := open(v, opts, v.freeze)
		if attempt == liveAttempts || !errors.As(err, new(*DamageError)) {
			return l, err
		}
		time.Sleep(time.Duration(attempt) * 10 * time.Millisecond)
	}
}

// View returns a directory of another process's, for one goroutine to read. A file that
// has been opened stays readable until the view is closed, even if its owner deletes it.
func View(path string) Dir { return newView(path) }

type view struct {
	path  string
	files map[string]viewedFile
	held  []*os.File
}

func newView(path string) *view { return &view{path: path, files: map[string]viewedFile{}} }

// freeze holds on to every segment before the long scan, and copies the one that still changes.
func (v *view) freeze(l *Log) error {
	if err := l.loadManifest(); err != nil {
		return err
	}
	for n := l.manifest.First; n <= l.manifest.Last; n++ {
		src, err := openSource(v, segmentName(n))
		if err != nil {
			return err
		}
		if n == l.manifest.Last {
			content := make([]byte, v.files[segmentName(n)].size)
			if err := src.read(content, 0); err != nil {
				return err
			}
			v.files[segmentName(n)] = viewedFile{bytes.NewReader(content), int64(len(content))}
		}
	}
	return l.scan()
}

func (v *view) Path() string                { return v.path }
func (v *view) List() ([]string, error)     { return listDir(v.path) }
func (v *view) Create(string) (File, error) { return nil, errView }
func (v *view) Rename(_, _ string) error    { return errView }
func (v *view) Remove(string) error         { return errView }

// Sync has nothing to do: a reader relies on the files that it holds, and not on their names.
func (v *view) Sync() error { return nil }

func (v *view) Open(name string) (File, error) {
	if file, ok := v.files[name]; ok {
		return file, nil
	}
	f, err := os.Open(filepath.Join(v.path, name))
	if err != nil {
		return nil, err
	}
	v.held = append(v.held, f)
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	v.files[name] = viewedFile{f, info.Size()}
	return v.files[name], nil
}

func (v *view) Close() (err error) {
	for _, f := range v.held {
		err = errors.Join(err, f.Close())
	}
	v.held = nil
	return err
}

type viewedFile struct {
	io.ReaderAt
	size int64
}

func (f viewedFile) Size() (int64, error)             { return f.size, nil }
func (viewedFile) WriteAt([]byte, int64) (int, error) { return 0, errView }
func (viewedFile) Sync() error                        { return errView }
func (viewedFile) Close() error                       { return nil }
