package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func take[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-within(t).Done():
		t.Fatal("nothing came")
	}
	return v
}

func clusterOf(t *testing.T, opts upstream.Options, quorum bool) *understudytest.Cluster {
	return understudytest.Start(t, understudytest.Options{Quorum: quorum,
		Upstream: func(ctx context.Context, cfg *config.Config) error { return upstream.Run(ctx, cfg, opts) }})
}

func TestEveryErrorOfPushCanBeMatched(t *testing.T) {
	streams, closed := make(chan upstream.Stream, 1), make(chan upstream.Stream, 8)
	cluster := clusterOf(t, upstream.Options{
		Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
			streams <- d.Stream
			r.Reply(nil)
		}),
		OnClose: func(s upstream.Stream, _ bool) { closed <- s },
	}, true)
	c, ctx := cluster.Dial("desk"), within(t)
	expect := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	use := func(s *terminal.Stream, err error) (*terminal.Stream, upstream.Stream) {
		must(t, err)
		_, err = s.Send(ctx, nil)
		must(t, err)
		return s, take(t, streams)
	}
	_, err := c.Call(ctx, nil, nil)
	must(t, err)
	expect(take(t, streams).Push(nil), upstream.ErrNoEvents)
	_, handedOver := use(c.HandOver(ctx))
	expect(handedOver.Push(nil), upstream.ErrNoEvents)

	ours, s := use(c.Open(ctx))
	expect(s.Sync(ctx), errors.ErrUnsupported)
	expect(s.Push(make([]byte, upstream.MaxBody+1)), upstream.ErrTooLarge)
	for err == nil {
		err = s.Push(make([]byte, upstream.MaxBody))
	}
	expect(err, upstream.ErrStreamFull)
	must(t, ours.Close())
	take(t, closed)
	expect(s.Push(nil), upstream.ErrStreamClosed)
	cluster.KillUpstream()
	expect(s.Push(nil), upstream.ErrStopped)
}

func TestSyncedEventsOutliveACrashAndAreCounted(t *testing.T) {
	for _, name := range []string{"", "orders"} {
		t.Run("name="+name, func(t *testing.T) {
			synced, restored := make(chan error, 1), make(chan uint64, 1)
			cluster := clusterOf(t, upstream.Options{
				State: t.TempDir(),
				// The handler has pushed and not answered when the crash comes.
				Handler: upstream.Blocking(1, func(ctx context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
					if d.Redelivered {
						return fmt.Append(nil, d.Stream.Pushed(), " fills"), nil
					}
					synced <- errors.Join(d.Stream.Push([]byte("fill 1")), d.Stream.Push([]byte("fill 2")), d.Stream.Sync(ctx))
					<-ctx.Done()
					return nil, ctx.Err()
				}),
				OnRestore: func(s upstream.Stream) {
					if err := s.Sync(within(t)); err != nil {
						t.Error(err)
					}
					restored <- s.Pushed()
				},
			}, false)
			c, ctx := cluster.Dial("desk"), within(t)
			s, err := c.Open(ctx)
			if name != "" {
				s, _, err = c.Resume(ctx, name)
			}
			must(t, err)
			_, err = s.Send(ctx, []byte("buy"))
			must(t, errors.Join(err, take(t, synced)))
			cluster.RestartUpstream()
			if n := take(t, restored); n != 2 {
				t.Fatalf("the restored stream has %d events", n)
			}
			results := make([]terminal.Result, 1)
			for _, want := range []string{"fill 1", "fill 2", "2 fills"} {
				if _, err := s.Recv(ctx, results); err != nil || string(results[0].Body) != want {
					t.Fatalf("got %q, %v; want %q", results[0].Body, err, want)
				}
			}
			if name != "" { // The count passes to the name's next holder.
				_, _, err = c.Resume(ctx, name)
				must(t, err)
			}
			cluster.RestartUpstream()
			if n := take(t, restored); n != 2 {
				t.Fatalf("once they have been read, the stream has %d events", n)
			}
		})
	}
}

func TestANamedStreamWhoseCloseWasLostIsClosedAtTheRestart(t *testing.T) {
	calls, state, runs := make(chan string, 8), t.TempDir(), 0
	var last upstream.Stream
	cluster := understudytest.Start(t, understudytest.Options{Upstream: func(ctx context.Context, cfg *config.Config) error {
		runs++
		return upstream.Run(ctx, cfg, upstream.Options{
			State:     state,
			Handler:   upstream.Async(func(_ context.Context, _ *upstream.Delivery, r upstream.Responder) { r.Reply(nil) }),
			OnRestore: func(s upstream.Stream) { calls <- fmt.Sprint("restore, closed: ", s.Closed()) },
			OnClose: func(s upstream.Stream, expired bool) {
				last = s
				calls <- fmt.Sprint("close, expired: ", expired)
				if runs == 1 { // The crash comes before this call has done its work.
					<-ctx.Done()
				}
			},
			Ready: func() { calls <- "ready" },
		})
	}})
	expect := func(want ...string) {
		t.Helper()
		for _, call := range want {
			if got := take(t, calls); got != call {
				t.Fatalf("got %q, want %q", got, call)
			}
		}
	}
	s, _, err := cluster.Dial("desk").Resume(within(t), "orders")
	must(t, err)
	must(t, s.Close())
	expect("ready", "close, expired: false")
	must(t, last.Sync(within(t)))
	cluster.RestartUpstream()
	expect("restore, closed: true", "close, expired: false", "ready")
	must(t, last.Sync(within(t)))
	cluster.RestartUpstream()
	expect("restore, closed: true", "ready")
}
