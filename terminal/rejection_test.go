package terminal_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func wantRejection(t *testing.T, err error, cause terminal.Cause, reason string) {
	t.Helper()
	r, ok := errors.AsType[*terminal.RejectedError](err)
	if !ok || !errors.Is(err, terminal.ErrRejected) || r.Cause != cause || reason != "" && r.Reason != reason {
		t.Errorf("got %#v; want a rejection for the cause %v, with the reason %q", err, cause, reason)
	}
}

func picky(quorum bool) understudytest.Options {
	return understudytest.Options{
		Quorum: quorum,
		Processor: func(r *node.Request) node.Verdict {
			if string(r.Body) == "banned" {
				return node.Reject("symbol_banned")
			}
			return node.Pass()
		},
		Handler: upstream.Blocking(1, func(_ context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
			if string(d.Body) == "dear" {
				return nil, upstream.Reject("traffic is halted") // Its text must not pass for a halt.
			}
			return nil, nil
		}),
	}
}

func firstResult(t *testing.T, s *terminal.Stream, r terminal.Request) terminal.Result {
	t.Helper()
	_, err := s.SendRequests(bounded(t), r)
	check(t, err)
	var results [1]terminal.Result
	_, err = s.Recv(bounded(t), results[:])
	check(t, err)
	return results[0]
}

func TestEveryRejectionHasItsCause(t *testing.T) {
	for mode, quorum := range map[string]bool{"pair": false, "quorum": true} {
		t.Run(mode, func(t *testing.T) {
			cluster := understudytest.Start(t, picky(quorum))
			c := cluster.Dial("desk")
			s := open(t, c)
			expect := func(r terminal.Request, cause terminal.Cause, reason string) {
				t.Helper()
				_, err := c.Do(bounded(t), r, nil)
				wantRejection(t, err, cause, reason)
				result := firstResult(t, s, r)
				if result.Cause != cause {
					t.Errorf("on a stream, the cause is %v and not %v", result.Cause, cause)
				}
				wantRejection(t, result.Err(), cause, reason)
			}
			expect(terminal.Request{Body: []byte("dear")}, terminal.CauseHandler, "traffic is halted")
			expect(terminal.Request{Body: []byte("banned")}, terminal.CauseProcessor, "symbol_banned")
			expect(terminal.Request{Deadline: time.Unix(1, 0)}, terminal.CauseDeadline, "")
			check(t, firstResult(t, s, terminal.Request{Key: "k", Once: true, Body: []byte("one")}).Err())
			expect(terminal.Request{Key: "k", Once: true, Body: []byte("two")}, terminal.CauseKeyReused, "")
			cluster.Set("block.desk", "true")
			expect(terminal.Request{}, terminal.CauseBlock, "")
			cluster.Set("halt", "true: closed")
			expect(terminal.Request{}, terminal.CauseHalt, "traffic is halted: closed")
		})
	}
}

func TestARejectedHandOverHasItsCause(t *testing.T) {
	s, err := understudytest.Start(t, picky(true)).Dial("desk").HandOver(bounded(t))
	check(t, err)
	wantRejection(t, firstResult(t, s, terminal.Request{Body: []byte("banned")}).Err(), terminal.CauseProcessor, "symbol_banned")
	wantRejection(t, firstResult(t, s, terminal.Request{}).Err(), terminal.CauseEarlierRejected, "")
}

func TestANameNeedsAJournal(t *testing.T) {
	_, _, err := understudytest.Start(t, understudytest.Options{}).Dial("desk").Resume(bounded(t), "orders")
	wantError(t, err, "journal", errors.ErrUnsupported)
}

func TestAFinishedNameMakesRoomAndLeavesItsNote(t *testing.T) {
	const limit = 4
	cluster := understudytest.Start(t, understudytest.Options{Journal: true, Configure: func(cfg *config.Config) { cfg.Limits.Streams = limit }})
	c, ctx := cluster.Dial("desk"), bounded(t)
	// A stream's close may still be on its way, and then holds a place among the streams.
	resume := func(name string) (s *terminal.Stream, at terminal.Progress, err error) {
		for {
			s, at, err = c.Resume(ctx, name)
			if !errors.Is(err, terminal.ErrBusy) || errors.Is(err, terminal.ErrRejected) {
				return s, at, err
			}
		}
	}
	for _, name := range [...]string{"a", "b", "c"} { // These are the share of one terminal.
		s, _, err := resume(name)
		check(t, err)
		check(t, s.Close())
	}
	_, _, err := resume("e")
	wantError(t, err, "limits.streams", terminal.ErrBusy)
	wantRejection(t, err, terminal.CauseBusy, "")

	s, _, err := resume("a")
	check(t, err)
	_, err = s.Send(ctx, []byte("one"))
	check(t, err)
	wantError(t, s.Finish(ctx, nil), "outcomes", terminal.ErrNotSent)
	next(t, s)
	wantError(t, s.Finish(ctx, make([]byte, terminal.MaxNote+1)), "65 bytes", terminal.ErrNotSent, terminal.ErrTooLarge)
	check(t, s.Finish(ctx, []byte("done")))
	cluster.RestartUpstream()

	s, _, err = resume("e")
	check(t, err)
	check(t, s.Finish(ctx, nil))
	s, at, err := resume("a")
	check(t, err)
	if notes := s.Notes(); at.Next != 1 || len(notes) != 1 || string(notes[0]) != "done" {
		t.Fatalf("the finished name stands at %+v, with the notes %q", at, notes)
	}
}
