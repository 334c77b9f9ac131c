package upstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// The journal records such a stream as closed, so no later run could report it.
func TestAStreamThatClosesDuringAStopIsReported(t *testing.T) {
	cfg := inproc.Config(t)
	inproc.Members(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var served upstream.Stream
	started, closed := make(chan upstream.Responder, 1), make(chan string, 1)
	running, beginStop := context.WithCancel(ctx)
	stop := inproc.Go(t, func(context.Context) error {
		return upstream.Run(running, cfg, upstream.Options{
			State: t.TempDir(),
			Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
				served = d.Stream
				started <- r
			}),
			OnClose: func(s upstream.Stream, _ bool) { closed <- s.ID() },
		})
	})
	defer beginStop()
	client, err := terminal.Dial(ctx, cfg, terminal.Options{})
	check(t, err)
	defer client.Close()
	stream, err := client.Open(ctx)
	check(t, err)
	_, err = stream.Send(ctx, nil)
	check(t, err)
	r := <-started

	beginStop()
	time.Sleep(50 * time.Millisecond)
	check(t, stream.Close())
	lan.Eventually(t, time.Minute, "the close arrives", func() bool { return served.Push(nil) != nil })
	r.Reply(nil)
	stop()
	if len(closed) == 0 || <-closed != stream.ID() {
		t.Fatal("OnClose was not called for the stream")
	}
}
