package terminal_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func TestMain(m *testing.M) { lan.Main(m) }

var echo = upstream.Options{Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) { r.Reply(d.Body) })}

func blocking(f func(d *upstream.Delivery) ([]byte, error)) upstream.Options {
	return upstream.Options{Handler: upstream.Blocking(8, func(_ context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) { return f(d) })}
}

func serve(t testing.TB, cfg *config.Config, opts upstream.Options) (stop func()) {
	return inproc.Go(t, func(ctx context.Context) error { return upstream.Run(ctx, cfg, opts) })
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func dial(t testing.TB, cfg *config.Config, opts terminal.Options) *terminal.Client {
	c, err := terminal.Dial(bounded(t), cfg, opts)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func start(t testing.TB, opts upstream.Options) *terminal.Client {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	serve(t, cfg, opts)
	return dial(t, cfg, terminal.Options{Name: "desk"})
}

func open(t testing.TB, c *terminal.Client) *terminal.Stream {
	s, err := c.Open(bounded(t))
	check(t, err)
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string, targets ...error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error about %q", err, text)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("%v does not match %v", err, target)
		}
	}
}

func next(t *testing.T, s *terminal.Stream) string {
	t.Helper()
	var r [1]terminal.Result
	_, err := s.Recv(bounded(t), r[:])
	check(t, err)
	return fmt.Sprintf("%v %d %s", r[0].Kind, r[0].Seq, r[0].Body)
}

func TestBodiesOfEverySizePass(t *testing.T) {
	c, ctx := start(t, echo), bounded(t)
	body := make([]byte, terminal.MaxBody+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	sizes := []int{0, 1, 8191, 8192, 32768, 65536, terminal.MaxBody - 1, terminal.MaxBody}
	for n := 1300; n < 1500; n++ { // Among these sizes a body stops fitting one datagram.
		sizes = append(sizes, n)
	}
	for _, n := range sizes {
		reply, err := c.Call(ctx, body[:n], nil)
		if err != nil || !bytes.Equal(reply, body[:n]) {
			t.Fatalf("%d bytes came back as %d: %v", n, len(reply), err)
		}
	}
	_, err := c.Call(ctx, body, nil)
	wantError(t, err, "1048577 bytes", terminal.ErrNotSent, terminal.ErrTooLarge)
}

func TestStreamKeepsOrderThroughHandover(t *testing.T) {
	cfg := inproc.Config(t)
	members := inproc.Members(t, cfg)
	var ran atomic.Uint64
	serve(t, cfg, blocking(func(d *upstream.Delivery) ([]byte, error) {
		if n := ran.Add(1); n != d.Seq || string(d.Body) != fmt.Sprint(n) {
			t.Errorf("delivery %d is request %d, %q", n, d.Seq, d.Body)
		}
		return d.Body, nil
	}))
	s, ctx := open(t, dial(t, cfg, terminal.Options{})), bounded(t)
	const count = 100_000
	go func() {
		for n := 1; n <= count; n++ {
			if first, err := s.Send(ctx, fmt.Append(nil, n)); err != nil || first != uint64(n) {
				t.Errorf("request %d was numbered %d: %v", n, first, err)
				return
			}
		}
	}()
	for n := 1; n <= count; n++ {
		if n == count/2 {
			members["a"]()
		}
		if got, want := next(t, s), fmt.Sprintf("replied %d %d", n, n); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestHandlerFailuresBecomeOutcomes(t *testing.T) {
	c, ctx := start(t, blocking(func(d *upstream.Delivery) ([]byte, error) {
		switch string(d.Body) {
		case "panic":
			panic("a secret")
		case "huge":
			return make([]byte, upstream.MaxBody+1), nil
		case "no":
			return nil, upstream.Reject("over the limit")
		case "fail":
			return nil, errors.New("the database hung up")
		}
		return fmt.Appendf(nil, "%s %s", d.Terminal, d.Key), nil
	})), bounded(t)
	call := func(body string) error { _, err := c.Call(ctx, []byte(body), nil); return err }
	wantError(t, call("panic"), "panicked", terminal.ErrUnknown)
	wantError(t, call("huge"), "exceeds the limit", terminal.ErrUnknown)
	wantError(t, call("no"), "over the limit", terminal.ErrRejected)
	wantError(t, call("fail"), "hung up", terminal.ErrUnknown)
	_, err := c.Do(ctx, terminal.Request{Deadline: time.Now().Add(-time.Second)}, nil)
	wantError(t, err, "deadline", terminal.ErrRejected)

	reply, err := c.Do(ctx, terminal.Request{Key: "sale-7", Deadline: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)}, nil)
	if err != nil || string(reply) != "desk sale-7" {
		t.Fatalf("got %q, %v", reply, err)
	}
}

func TestSlowCallHoldsUpNoOtherAndSurvivesItsCaller(t *testing.T) {
	started, release, finished := make(chan struct{}), make(chan struct{}), make(chan struct{})
	c, ctx := start(t, blocking(func(d *upstream.Delivery) ([]byte, error) {
		if string(d.Body) == "slow" {
			close(started)
			<-release
			close(finished)
		}
		return d.Body, nil
	})), bounded(t)
	slowCtx, giveUp := context.WithCancel(ctx)
	slow := make(chan error)
	go func() { _, err := c.Call(slowCtx, []byte("slow"), nil); slow <- err }()
	<-started

	var wg sync.WaitGroup
	for g := range 64 {
		wg.Go(func() {
			for i := range 50 {
				body := fmt.Appendf(nil, "%d/%d", g, i)
				if reply, err := c.Call(ctx, body, nil); err != nil || !bytes.Equal(reply, body) {
					t.Errorf("%s came back as %s: %v", body, reply, err)
				}
			}
		})
	}
	wg.Wait()
	giveUp()
	wantError(t, <-slow, "canceled", terminal.ErrUnknown, context.Canceled)
	close(release)
	<-finished
	_, err := c.Call(slowCtx, nil, nil)
	wantError(t, err, "canceled", terminal.ErrNotSent)
}

func TestAnswersInAnyOrderReturnInOrderWithEvents(t *testing.T) {
	var held []upstream.Responder
	closed := make(chan string, 1)
	s := open(t, start(t, upstream.Options{
		Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
			held = append(held, r)
			if len(held) == 3 {
				held[2].Reply([]byte("third"))
				held[0].Reply([]byte("first"))
				held[0].Reject("a second answer")
				if err := d.Stream.Push([]byte("fill")); err != nil {
					t.Error(err)
				}
				go held[1].Reject("second")
			}
		}),
		OnClose: func(s upstream.Stream, expired bool) { closed <- fmt.Sprint(s.ID(), expired, s.Push(nil)) },
	}))
	_, err := s.Send(bounded(t), nil, nil, nil)
	check(t, err)
	for _, want := range []string{"replied 1 first", "event 0 fill", "rejected 2 second", "replied 3 third"} {
		if got := next(t, s); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	check(t, s.Close())
	if got, want := <-closed, fmt.Sprint(s.ID(), false, upstream.ErrStreamClosed); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	_, err = s.Send(bounded(t), nil)
	wantError(t, err, "closed", terminal.ErrNotSent, terminal.ErrClosed)
}

func TestForgottenStreamEndsAsUnknown(t *testing.T) {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	got := make(chan struct{}, 2)
	stop := serve(t, cfg, upstream.Options{Handler: upstream.Async(func(context.Context, *upstream.Delivery, upstream.Responder) { got <- struct{}{} })})
	c, ctx := dial(t, cfg, terminal.Options{}), bounded(t)
	s := open(t, c)
	_, err := s.Send(ctx, nil, nil)
	check(t, err)
	<-got
	stop()
	serve(t, cfg, echo)

	for n := 1; n <= 2; n++ {
		if got := next(t, s); !strings.HasPrefix(got, fmt.Sprint("unknown ", n)) {
			t.Fatalf("got %q", got)
		}
	}
	_, err = s.Recv(ctx, make([]terminal.Result, 1))
	wantError(t, err, "restarted", terminal.ErrStreamLost)
	_, err = c.Call(ctx, nil, nil)
	check(t, err)
}

func TestFullWindowPushesBack(t *testing.T) {
	cfg := inproc.Config(t)
	cfg.Limits.Streams = 1
	inproc.Members(t, cfg)
	serve(t, cfg, echo)
	c, ctx := dial(t, cfg, terminal.Options{Window: 2}), bounded(t)
	s := open(t, c)
	_, err := c.Open(ctx)
	wantError(t, err, "limits.streams", terminal.ErrBusy)
	_, err = s.Send(ctx, nil, nil, nil)
	wantError(t, err, "window", terminal.ErrNotSent, terminal.ErrTooLarge)

	_, err = s.Send(ctx, nil, nil)
	check(t, err)
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err = s.Send(short, nil)
	wantError(t, err, "deadline", terminal.ErrNotSent)
	next(t, s)
	next(t, s)
	if first, err := s.Send(ctx, nil); first != 3 || err != nil {
		t.Fatalf("a refused request used up a number: the next is %d, %v", first, err)
	}
}

func TestReceivingMakesRoomAtOnce(t *testing.T) {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	serve(t, cfg, echo)
	for window, size := range map[int]int{1: 1, 100: terminal.MaxBody} {
		s := open(t, dial(t, cfg, terminal.Options{Window: window}))
		for range 4 {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			_, err := s.Send(ctx, make([]byte, size))
			cancel()
			check(t, err)
			next(t, s)
		}
	}
}

func TestPushFailsOnceTheUpstreamHasStopped(t *testing.T) {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	streams := make(chan upstream.Stream, 1)
	opts := blocking(func(d *upstream.Delivery) ([]byte, error) {
		streams <- d.Stream
		return nil, nil
	})
	opts.State = t.TempDir()
	stop := serve(t, cfg, opts)
	_, err := dial(t, cfg, terminal.Options{}).Call(bounded(t), nil, nil)
	check(t, err)
	stop()
	wantError(t, (<-streams).Push([]byte("fill")), "stopped")
}

func TestDialSaysWhatIsMissing(t *testing.T) {
	cfg := inproc.Config(t)
	says := func(cfg *config.Config, text string) {
		lan.Eventually(t, 30*time.Second, "an error about "+text, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err := terminal.Dial(ctx, cfg, terminal.Options{})
			return err != nil && strings.Contains(err.Error(), text)
		})
	}
	says(cfg, "no node answers")
	inproc.Members(t, cfg)
	says(cfg, "cannot reach the upstream")
	wrong := *cfg
	wrong.Keys.Data += ".other"
	check(t, keyring.Create(wrong.Keys.Data))
	says(&wrong, "another key")
}

// The count covers the nodes, the arbiter and the upstream too, which run in this process.
func TestNoAllocationPerMessage(t *testing.T) {
	s, ctx := open(t, start(t, echo)), bounded(t)
	bodies, results := make([][]byte, 1000), make([]terminal.Result, 1000)
	for i := range bodies {
		bodies[i] = make([]byte, 128)
	}
	perThousand := testing.AllocsPerRun(300, func() {
		_, err := s.Send(ctx, bodies...)
		for n := 0; n < len(bodies) && err == nil; {
			var got int
			got, err = s.Recv(ctx, results)
			n += got
		}
		check(t, err)
	})
	if perThousand > 50 { // This is half of what one allocation per datagram on one hop would make.
		t.Fatalf("%v allocations for a thousand requests", perThousand)
	}
}
