package terminal_test

import (
	"context"
	"testing"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/upstream"
)

func TestTheExamplesRun(t *testing.T) {
	cfg := inproc.Installed(t)
	inproc.Members(t, cfg)
	inproc.Go(t, func(ctx context.Context) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
			r.Reply(d.Body)
		})})
	})
	got := inproc.Output(t, ExampleClient_Call) + inproc.Output(t, ExampleStream)
	if want := "it ran: buy 100\n1 replied: buy 100\n2 replied: sell 40\n"; got != want {
		t.Errorf("they print %q, want %q", got, want)
	}
}
