package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/understudytest"
	"github.com/understudy-ha/understudy/upstream"
)

func TestAUsersConnectorRunsAKeyOnce(t *testing.T) {
	var calls atomic.Int64
	cluster := understudytest.Start(t, understudytest.Options{Connector: upstream.Blocking(2,
		func(_ context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
			text := fmt.Sprint("call ", calls.Add(1))
			switch string(d.Body) {
			case "busy":
				return nil, upstream.Reject(text)
			case "broken":
				return nil, errors.New(text)
			}
			return []byte(text), nil
		})})
	client := cluster.Dial("till")
	expect := func(key, body, wantReply string, wantErr error, wantCalls int64) {
		t.Helper()
		reply, err := client.Do(t.Context(), terminal.Request{Key: key, Once: true, Body: []byte(body)}, nil)
		if string(reply) != wantReply || !errors.Is(err, wantErr) || calls.Load() != wantCalls {
			t.Fatalf("%s, %s: %q, %v after %d calls; want %q, %v after %d", key, body, reply, err, calls.Load(), wantReply, wantErr, wantCalls)
		}
	}
	expect("paid", "sale", "call 1", nil, 1)
	expect("failed", "broken", "", terminal.ErrUnknown, 2)
	expect("freed", "busy", "", terminal.ErrUnknown, 3)
	cluster.Switchover()
	expect("freed", "sale", "call 4", nil, 4)
	for _, change := range []func(){cluster.Switchover, cluster.KillPrimary, cluster.KillPrimary} {
		change()
		expect("paid", "sale", "call 1", nil, 4)
		expect("paid", "other", "", terminal.ErrRejected, 4)
		expect("failed", "broken", "", terminal.ErrUnknown, 4)
	}
}

func TestAHaltHoldsARequestThatWaitsForAWorker(t *testing.T) {
	calls, release := make(chan string, 2), make(chan struct{})
	cluster := understudytest.Start(t, understudytest.Options{Connector: upstream.Blocking(1,
		func(ctx context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
			calls <- string(d.Body)
			select {
			case <-release:
			case <-ctx.Done():
			}
			return nil, nil
		})})
	client, outcomes := cluster.Dial("till"), make(chan error, 2)
	call := func(body string) {
		_, err := client.Call(t.Context(), []byte(body), nil)
		outcomes <- err
	}
	go call("running")
	<-calls
	go call("waiting")
	time.Sleep(50 * time.Millisecond) // The node lets it pass meanwhile, which nothing shows.
	cluster.Set("halt", "true")
	close(release)
	if err := <-outcomes; err != nil {
		t.Fatal(err)
	}
	select {
	case body := <-calls:
		t.Fatalf("under a halt, the connector got %q", body)
	case <-time.After(100 * time.Millisecond):
	}
	cluster.Delete("halt")
	if err := <-outcomes; err != nil || len(calls) != 1 {
		t.Fatalf("after the halt: %v, and %d calls", err, len(calls))
	}
}
