package terminal_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestHandOverEndsAtARejectionAndOutlivesItsSender(t *testing.T) {
	refuseBad := func(r *node.Request) node.Verdict {
		if string(r.Body) == "bad" {
			return node.Reject("no good")
		}
		return node.Rewrite(append(append(r.Buffer(), "checked "...), r.Body...))
	}
	ran := make(chan string, 8)
	record := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
		ran <- string(d.Body)
		r.Reply(nil)
	})
	cluster, ctx := understudytest.Start(t, understudytest.Options{Quorum: true, Processor: refuseBad, Handler: record}), bounded(t)
	cluster.KillUpstream()
	sender := cluster.Dial("sender")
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

	cluster.RestartUpstream()
	next := func() string {
		select {
		case body := <-ran:
			return body
		case <-ctx.Done():
			return "nothing"
		}
	}
	got := []string{next(), next()}
	caller := cluster.Dial("caller")
	_, err = caller.Call(ctx, []byte("call"), nil)
	check(t, err)
	got = append(got, next())
	if !slices.Equal(got, []string{"checked one", "checked two", "checked call"}) {
		t.Errorf("the upstream ran %q", got)
	}
	if _, _, err := caller.Resume(ctx, "name"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Resume with no journal: %v", err)
	}
}

func TestPairTakesNoHandOver(t *testing.T) {
	if _, err := understudytest.Start(t, understudytest.Options{}).Dial("desk").HandOver(bounded(t)); !errors.Is(err, errors.ErrUnsupported) {
		t.Error(err)
	}
}
