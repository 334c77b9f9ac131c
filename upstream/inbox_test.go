package upstream_test

import (
	"context"
	"errors"
	"testing"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// Both ends are driven as an event loop would: told when to look, and never waiting.
func TestAnInboxAnswersPendingCalls(t *testing.T) {
	work, replies := make(chan struct{}, 1), make(chan struct{}, 1)
	signal := func(c chan struct{}) func() {
		return func() {
			select {
			case c <- struct{}{}:
			default:
			}
		}
	}
	inbox := upstream.NewInbox(upstream.InboxOptions{Ready: signal(work)})
	cluster := clusterOf(t, upstream.Options{Handler: inbox.Handler()}, false)
	c := cluster.Dial("desk")
	now, cancel := context.WithCancel(t.Context())
	cancel()

	// All but the first must open a stream, and so keep their own copy of the body.
	var calls [5]terminal.Pending
	body := []byte{0}
	for i := range calls {
		body[0] = byte(i)
		must(t, calls[i].Start(c, terminal.Request{Body: body}))
		calls[i].Watch(signal(replies))
	}
	if _, ended, err := calls[0].Wait(now, nil); ended || err != nil {
		t.Fatalf("before its answer, a call ended with %v", err)
	}
	taken := make([]upstream.Taken, len(calls))
	for total := 0; total < len(calls); {
		n, err := inbox.Take(now, taken[total:])
		if errors.Is(err, context.Canceled) {
			take(t, work)
		} else {
			must(t, err)
		}
		total += n
	}
	if err := calls[4].Cancel(context.Canceled); !errors.Is(err, terminal.ErrUnknown) {
		t.Errorf("cancelling a call that runs gave %v", err)
	}
	inbox.Together(func() {
		for _, r := range taken {
			r.Responder.Reply(r.Body)
		}
	})
	for i := 0; i < 4; {
		reply, ended, err := calls[i].Wait(now, nil)
		if !ended {
			take(t, replies)
			continue
		}
		if err != nil || len(reply) != 1 || int(reply[0]) != i {
			t.Errorf("call %d got %v, %v", i, reply, err)
		}
		i++
	}

	cluster.KillUpstream()
	if _, err := inbox.Take(within(t), taken); !errors.Is(err, upstream.ErrStopped) {
		t.Errorf("after the stop, Take gave %v", err)
	}
	if err := upstream.Run(now, cluster.Config(), upstream.Options{Handler: inbox.Handler()}); err == nil {
		t.Error("an inbox served twice")
	}
}

func TestACallThatNeverLeftIsNotSent(t *testing.T) {
	cluster := clusterOf(t, upstream.Options{Handler: upstream.NewInbox(upstream.InboxOptions{}).Handler()}, false)
	c := cluster.Dial("desk")
	_, err := c.Open(within(t)) // This takes the only stream that is open.
	must(t, err)
	cluster.KillUpstream()
	var cancelled, closed terminal.Pending
	must(t, cancelled.Start(c, terminal.Request{}))
	must(t, closed.Start(c, terminal.Request{}))
	if err := cancelled.Cancel(context.Canceled); !errors.Is(err, terminal.ErrNotSent) {
		t.Errorf("Cancel gave %v", err)
	}
	must(t, c.Close())
	if _, ended, err := closed.Wait(within(t), nil); !ended || !errors.Is(err, terminal.ErrNotSent) {
		t.Errorf("after Close, Wait gave %v", err)
	}
}
