package terminal_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func TestHandOverEndsAtARejectionAndOutlivesItsSender(t *testing.T) {
	cfg, ctx := inproc.QuorumConfig(t), bounded(t)
	refuseBad := func(r *node.Request) node.Verdict {
		if string(r.Body) == "bad" {
			return node.Reject("no good")
		}
		return node.Rewrite(append(append(r.Buffer(), "checked "...), r.Body...))
	}
	for _, n := range cfg.Nodes {
		inproc.Go(t, func(ctx context.Context) error {
			return node.Run(ctx, cfg, node.Options{Name: n.Name, Processor: refuseBad})
		})
	}
	sender := dial(t, cfg, terminal.Options{})
	stream, err := sender.HandOver(ctx)
	check(t, err)
	_, err = stream.Send(ctx, []byte("one"), []byte("two"), []byte("bad"), []byte("four"))
	check(t, err)
	for _, want := range []string{"1 accepted ", "2 accepted ", "3 rejected no good", "4 rejected an earlier request of this hand-over was rejected"} {
		var r [1]terminal.Result
		_, err := stream.Recv(ctx, r[:])
		if got := fmt.Sprintf("%d %v %s", r[0].Seq, r[0].Kind, r[0].Body); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	check(t, sender.Close())

	ran := make(chan string, 8)
	serve(t, cfg, blocking(func(d *upstream.Delivery) ([]byte, error) {
		ran <- string(d.Body)
		return nil, nil
	}))
	next := func() string {
		select {
		case body := <-ran:
			return body
		case <-ctx.Done():
			return "nothing"
		}
	}
	got := []string{next(), next()}
	caller := dial(t, cfg, terminal.Options{})
	_, err = caller.Call(ctx, []byte("call"), nil)
	check(t, err)
	got = append(got, next())
	if !slices.Equal(got, []string{"checked one", "checked two", "checked call"}) {
		t.Errorf("the upstream ran %q", got)
	}
	if _, _, err := caller.Resume(ctx, "name"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Resume: %v", err)
	}
}

func TestPairTakesNoHandOver(t *testing.T) {
	if _, err := start(t, echo).HandOver(bounded(t)); !errors.Is(err, errors.ErrUnsupported) {
		t.Error(err)
	}
}
