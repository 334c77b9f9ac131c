package understudytest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// A bank is a quorum with an operator, and a handler that lists what it is given.
type bank struct {
	*testing.T
	*Cluster
	ctx  context.Context
	gate chan struct{} // The handler waits here for "slow", and for the retry of "refused".

	mu  sync.Mutex
	ran []string
}

func startBank(t *testing.T, connector bool) *bank {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	b := &bank{T: t, ctx: ctx, gate: make(chan struct{})}
	opts := Options{Quorum: true, Journal: true, Handler: upstream.Blocking(4, b.handle)}
	if connector {
		opts = Options{Quorum: true, Connector: opts.Handler}
	}
	b.Cluster = Start(t, opts)
	return b
}

func (b *bank) handle(ctx context.Context, d *upstream.Delivery, reply []byte) ([]byte, error) {
	body := string(d.Body)
	if d.Retried && !d.Redelivered {
		b.Errorf("the retry of %s lacks a flag", body)
	}
	b.mu.Lock()
	b.ran = append(b.ran, body)
	b.mu.Unlock()
	switch {
	case body == "fails" && !d.Retried:
		return nil, errors.New("the database is down")
	case body == "refused" && !d.Retried:
		return nil, upstream.Reject("not now")
	case body == "slow", body == "refused":
		select {
		case <-b.gate:
		case <-ctx.Done():
		}
	}
	return reply, nil
}

func (b *bank) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bank) handOver(requests ...terminal.Request) {
	s, err := b.Dial("till").HandOver(b.ctx)
	b.must(err)
	_, err = s.SendRequests(b.ctx, requests...)
	b.must(err)
}

func (b *bank) awaitRuns(want ...string) {
	b.Helper()
	for ; ; time.Sleep(time.Millisecond) {
		b.mu.Lock()
		ran := slices.Clone(b.ran)
		b.mu.Unlock()
		if slices.Equal(ran, want) {
			return
		}
		if len(ran) >= len(want) || b.ctx.Err() != nil {
			b.Fatalf("the handler has had %q, want %q", ran, want)
		}
	}
}

func (b *bank) awaitLetters(count int) []report.DeadLetter {
	b.Helper()
	for ; ; time.Sleep(time.Millisecond) {
		letters, err := b.operator.DeadLetters(b.ctx, 1, math.MaxUint64)
		b.must(err)
		if len(letters) == count {
			return letters
		}
	}
}

func keyed(body, key string) terminal.Request {
	return terminal.Request{Body: []byte(body), Key: key, Once: true}
}

func TestARetryHonoursItsKey(t *testing.T) {
	for _, connector := range []bool{false, true} {
		t.Run(fmt.Sprint("connector=", connector), func(t *testing.T) {
			t.Parallel()
			b := startBank(t, connector)
			b.handOver(keyed("fails", "k"), keyed("fails", "k"), keyed("first", "j"), keyed("other", "j"))
			for _, count := range []int{3, 1} {
				for _, k := range b.awaitLetters(count) {
					_, err := b.operator.Retry(b.ctx, k)
					b.must(err)
				}
			}
			if k := b.awaitLetters(1)[0]; k.Number != 3 || k.Failure != report.Rejected || k.MayHaveRun || k.Retries != 2 {
				t.Errorf("the request with a used key is kept as %+v", k)
			}
			b.awaitRuns("fails", "first", "fails")
		})
	}
}

func TestALateLetterIsStillKnownNotToHaveRun(t *testing.T) {
	t.Parallel()
	b := startBank(t, false)
	deadline := time.Now().Add(time.Second)
	b.handOver(terminal.Request{Body: []byte("slow")}, terminal.Request{Body: []byte("late"), Deadline: deadline})
	time.Sleep(time.Until(deadline) + 100*time.Millisecond)
	close(b.gate)
	k, err := b.operator.Retry(b.ctx, b.awaitLetters(1)[0])
	if err != nil || k == nil || k.Failure != report.Rejected || k.MayHaveRun {
		t.Errorf("after its retry it is %+v, %v", k, err)
	}
}

func TestARequestThatWasSetAsideIsNotRetriedWhileItMayYetRun(t *testing.T) {
	t.Parallel()
	b := startBank(t, false)
	b.handOver(terminal.Request{Body: []byte("slow")})
	b.awaitRuns("slow")
	backlog, err := b.operator.Backlog(b.ctx)
	b.must(err)
	_, err = b.operator.SetAside(b.ctx, backlog[0].First)
	b.must(err)
	if _, err := b.operator.Retry(b.ctx, b.awaitLetters(1)[0]); err == nil || !strings.Contains(err.Error(), "could still run") {
		t.Errorf("the retry gave %v", err)
	}
	close(b.gate)
	b.awaitLetters(0)
	b.awaitRuns("slow")
}

func TestARetryThatRunsAfterItWasSetAsideLeavesNoLetter(t *testing.T) {
	t.Parallel()
	b := startBank(t, false)
	b.handOver(terminal.Request{Body: []byte("refused")})
	k := b.awaitLetters(1)[0]
	retrying, stop := context.WithCancel(b.ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = b.operator.Retry(retrying, k) })
	b.awaitRuns("refused", "refused")
	stop()
	waiting.Wait()
	_, err := b.operator.SetAside(b.ctx, k.Request)
	b.must(err)
	close(b.gate)
	b.awaitLetters(0)
}

func TestOnCloseTellsCallsAndSilenceApart(t *testing.T) {
	for _, quorum := range []bool{false, true} {
		t.Run(fmt.Sprint("quorum=", quorum), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			closes := make(chan string, 8)
			c := Start(t, Options{Quorum: quorum, Configure: func(c *config.Config) { c.Upstream.StreamTimeout = 2 * time.Second },
				Upstream: func(ctx context.Context, cfg *config.Config) error {
					return upstream.Run(ctx, cfg, upstream.Options{
						Handler: upstream.Blocking(1, func(_ context.Context, _ *upstream.Delivery, reply []byte) ([]byte, error) { return reply, nil }),
						OnClose: func(s upstream.Stream, expired bool) {
							closes <- fmt.Sprintf("calls %v, expired %v", s.CarriesCalls(), expired)
						},
					})
				}})
			b := &bank{T: t}
			expect := func(want string) {
				select {
				case got := <-closes:
					if got != want {
						t.Errorf("OnClose had %s; want %s", got, want)
					}
				case <-ctx.Done():
					t.Fatalf("no OnClose with %s", want)
				}
			}
			p := c.site.newProcess("desk", false)
			desk, err := terminal.Dial(ctx, p.cfg, terminal.Options{Name: "desk"})
			b.must(err)
			defer desk.Close()
			s, err := desk.Open(ctx)
			b.must(err)
			_, err = s.Send(ctx, []byte("order"))
			b.must(err)
			_, err = s.Recv(ctx, make([]terminal.Result, 1))
			b.must(err)
			s.Close()
			expect("calls false, expired false")
			_, err = desk.Call(ctx, []byte("order"), nil)
			b.must(err)
			p.kill()
			expect("calls true, expired true")
		})
	}
}
