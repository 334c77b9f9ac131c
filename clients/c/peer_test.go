//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"testing"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// The C tests cannot stall a journal, so this one stands in for its syncs.
func TestClosingAPeerEndsEverySync(t *testing.T) {
	id := newPeer(upstream.Stream{})
	p, err := findPeer(id)
	if err != nil {
		t.Fatal(err)
	}
	stalled := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	syncs := []*task{p.startWithin(p.life, 0, stalled), p.startWithin(p.life, 0, stalled)}
	if err := closeHandle(id); err != nil {
		t.Fatal(err)
	}
	for i, s := range syncs {
		if err := s.wait(60_000); !errors.Is(err, terminal.ErrClosed) {
			t.Errorf("sync %d gave %v", i, err)
		}
	}
}
