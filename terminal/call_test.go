package terminal_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestIdleCallStreamsDoNotCloseTheTerminal(t *testing.T) {
	const burst = 4
	var together sync.WaitGroup
	together.Add(burst)
	closed := make(chan string, burst+2)
	state := t.TempDir()
	cluster := understudytest.Start(t, understudytest.Options{Upstream: func(ctx context.Context, cfg *config.Config) error {
		opts := blocking(func(d *upstream.Delivery) ([]byte, error) {
			if string(d.Body) == "burst" {
				together.Done()
				together.Wait()
			}
			return nil, nil
		})
		opts.State, opts.OnClose = state, func(s upstream.Stream, _ bool) { closed <- s.Terminal() }
		return upstream.Run(ctx, cfg, opts)
	}})
	desk, ctx := cluster.Dial("desk"), bounded(t)
	var calls sync.WaitGroup
	for range burst {
		calls.Go(func() {
			if _, err := desk.Call(ctx, []byte("burst"), nil); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	cluster.RestartUpstream() // The journal must know what the streams are for.
	if n := desk.AgeIdleStreams(); n != burst-1 {
		t.Fatalf("%d streams idled out", n)
	}
	_, err := desk.Call(ctx, nil, nil) // It follows the closes.
	check(t, err)

	// The calls of OnClose keep their order, so another terminal's shows that none came before.
	expectOnly := func(want ...string) {
		t.Helper()
		marker := cluster.Dial("marker")
		_, err := marker.Call(ctx, nil, nil)
		check(t, errors.Join(err, marker.Close()))
		for _, name := range append(want, "marker") {
			select {
			case got := <-closed:
				if got != name {
					t.Fatalf("OnClose came for %s, and not for %s", got, name)
				}
			case <-ctx.Done():
				t.Fatalf("OnClose never came for %s", name)
			}
		}
	}
	expectOnly()
	check(t, desk.Close())
	expectOnly("desk")
}
