package cli

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestALineWithAnIdempotencyKeyIsNotWrittenAgainAfterACrash(t *testing.T) {
	var written strings.Builder
	crashing := make(chan struct{})
	cluster := understudytest.Start(t, understudytest.Options{Upstream: func(ctx context.Context, cfg *config.Config) error {
		r := recorder{out: bufio.NewWriter(&written), stop: func() {}}
		if written.Len() == 0 {
			r.sync = func() error {
				close(crashing)
				<-ctx.Done()
				return ctx.Err()
			}
		}
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(r.record), Flush: r.flush, State: "state"})
	}})
	client, outcomes := cluster.Dial("till"), make(chan error, 2)
	go func() {
		for range 2 {
			_, err := client.Do(t.Context(), terminal.Request{Key: "sale-1", Once: true, Body: []byte("sale")}, nil)
			outcomes <- err
		}
	}()
	<-crashing
	cluster.RestartUpstream()
	first, retry := <-outcomes, <-outcomes
	cluster.Close()
	if !errors.Is(first, terminal.ErrUnknown) || !errors.Is(retry, terminal.ErrUnknown) || written.String() != "sale\n" {
		t.Fatalf("the sale ended with %v and its retry with %v; the output is %q", first, retry, &written)
	}
}

func TestALineIsConfirmedOnlyOnceItIsSynced(t *testing.T) {
	var written strings.Builder
	synced := make(chan string, 3)
	r := recorder{out: bufio.NewWriter(&written), stop: func() {}, sync: func() error {
		if strings.HasSuffix(written.String(), "lost\n") {
			return errors.New("the disk has failed")
		}
		synced <- written.String()
		return nil
	}}
	client := understudytest.Start(t, understudytest.Options{Upstream: func(ctx context.Context, cfg *config.Config) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(r.record), Flush: r.flush})
	}}).Dial("desk")
	if _, err := client.Call(t.Context(), []byte("kept"), nil); err != nil || len(synced) != 1 || <-synced != "kept\n" {
		t.Fatalf("the reply did not follow a sync of its line: %v", err)
	}
	for _, body := range []string{"lost", "after"} {
		if _, err := client.Call(t.Context(), []byte(body), nil); !errors.Is(err, terminal.ErrUnknown) {
			t.Fatalf("once a sync has failed, %q ends with %v", body, err)
		}
	}
}
