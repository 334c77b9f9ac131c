// Package credentials reads certificates and tokens, and follows their files as the
// loop follows the keys': a change takes effect within a second, and files that
// cannot be used leave the last good ones in force.
package credentials

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/textfile"
)

const checkEvery = time.Second

// Files say how to make a value from some files.
type Files[T any] struct {
	Paths []string // An empty one stands for a file that is not configured.
	Read  func() (*T, error)
}

// A Follower holds the last value that its files gave.
type Follower[T any] struct {
	files   Files[T]
	current atomic.Pointer[T]
	sums    []sum // These are of the files that gave the current value.
	stop    context.CancelFunc
	running sync.WaitGroup
}

type sum [sha256.Size]byte

// Follow reads the files, and again whenever they change, until Close. It tells use
// of each value, the first one before it returns.
func (files Files[T]) Follow(log zerolog.Logger, use func(*T)) (*Follower[T], error) {
	f := &Follower[T]{files: files}
	if _, err := f.refresh(use); err != nil {
		return nil, err
	}
	var life context.Context
	life, f.stop = context.WithCancel(context.Background())
	if len(f.sums) > 0 {
		f.running.Go(func() { f.watch(life, log, use) })
	}
	return f, nil
}

// Current returns the value in force, which must not be changed.
func (f *Follower[T]) Current() *T { return f.current.Load() }

// Close stops following the files.
func (f *Follower[T]) Close() {
	f.stop()
	f.running.Wait()
}

func (f *Follower[T]) watch(life context.Context, log zerolog.Logger, use func(*T)) {
	logged := ""
	for ticks := time.Tick(checkEvery); ; {
		select {
		case <-life.Done():
			return
		case <-ticks:
		}
		changed, err := f.refresh(use)
		switch {
		case err == nil:
			logged = ""
		case err.Error() != logged:
			logged = err.Error()
			log.Error().Err(err).Msg("keeping the credentials in use")
		}
		if changed {
			log.Info().Msg("reloaded the credentials")
		}
	}
}

// refresh takes the sums before it reads, so that it cannot miss a change in between.
func (f *Follower[T]) refresh(use func(*T)) (changed bool, _ error) {
	var sums []sum
	for _, path := range f.files.Paths {
		if path != "" {
			text, _ := textfile.Read(path) // A file that cannot be read differs, and Read then says why.
			sums = append(sums, sha256.Sum256(text))
		}
	}
	if f.Current() != nil && slices.Equal(sums, f.sums) {
		return false, nil
	}
	value, err := f.files.Read()
	if err != nil {
		return false, err
	}
	f.sums = sums
	f.current.Store(value)
	if use != nil {
		use(value)
	}
	return true, nil
}
