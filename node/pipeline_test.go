package node_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestAPipelinedConnector(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	type call struct {
		upstream.Responder
		body string
	}
	calls := make(chan call, 100)
	cluster := understudytest.Start(t, understudytest.Options{Pipeline: true,
		Connector: upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) { calls <- call{r, string(d.Body)} })})
	stream := must(cluster.Dial("desk").Open(ctx))
	// send returns once the connector has every request, and has answered none.
	send := func(bodies ...string) (open []call) {
		t.Helper()
		for _, body := range bodies {
			must(stream.Send(ctx, []byte(body)))
			select {
			case c := <-calls:
				if c.body != body {
					t.Fatalf("the connector got %q, want %q", c.body, body)
				}
				open = append(open, c)
			case <-ctx.Done():
				t.Fatalf("the connector did not get %q", body)
			}
		}
		return open
	}
	expect := func(kinds ...terminal.Kind) {
		t.Helper()
		result := make([]terminal.Result, 1)
		for i, kind := range kinds {
			must(stream.Recv(ctx, result))
			if result[0].Kind != kind {
				t.Fatalf("outcome %d is %v (%v), want %v", i, result[0].Kind, result[0].Err(), kind)
			}
		}
	}

	// The other node need not agree with a rejection, wherever it stands in the pipeline.
	open := send("a", "b", "c")
	open[2].Reply(nil)
	open[0].Reject("no")
	open[1].Reply(nil)
	expect(terminal.Unknown, terminal.Replied, terminal.Replied)

	open = send("d", "e", "f")
	cluster.Switchover()
	for _, c := range slices.Backward(open) {
		c.Reply(nil)
	}
	expect(terminal.Replied, terminal.Replied, terminal.Replied)

	send("g", "h")
	cluster.KillPrimary()
	expect(terminal.Unknown, terminal.Unknown)
	send("i")[0].Reply(nil)
	expect(terminal.Replied)
}
