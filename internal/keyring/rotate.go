package keyring

import (
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/seal"
)

// A Step is one of the three steps of a rotation. Each must reach every process
// before the next begins, so that nobody sends with a key that another refuses.
type Step int

// The steps are taken in this order.
const (
	Add    Step = iota // The ring accepts a fresh key.
	Use                // It sends with that key, and still accepts the old one.
	Retire             // It forgets the old key.
)

func (f *file) apply(step Step) error {
	switch {
	case step == Add && f.Next == nil && f.Previous == nil:
		f.Next = newSecret()
	case step == Use && f.Next != nil:
		f.Current, f.Next, f.Previous = f.Next, nil, f.Current
	case step == Retire && f.Previous != nil:
		f.Previous = nil
	case f.Next != nil:
		return errors.New("has a new key that is not in use yet: the next step is `understudy keys use`")
	case f.Previous != nil:
		return errors.New("still accepts an old key: the next step is `understudy keys retire`")
	default:
		return errors.New("has one key only: a rotation starts with `understudy keys add`")
	}
	return nil
}

// Rotate takes a step in each file and returns the new keyrings. If the step is
// out of turn for any of them, none is changed.
func Rotate(step Step, paths ...string) ([]seal.Keyring, error) {
	files := make([]*file, len(paths))
	for i, path := range paths {
		f, err := read(path)
		if err != nil {
			return nil, err
		}
		if err := f.apply(step); err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
		files[i] = f
	}
	rings := make([]seal.Keyring, len(paths))
	for i, f := range files {
		if err := f.contents().replace(paths[i]); err != nil {
			return nil, fmt.Errorf("rewrite %s: %w", paths[i], err)
		}
		rings[i] = f.keyring()
	}
	return rings, nil
}
