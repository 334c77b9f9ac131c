package node_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

func TestAUsersConnector(t *testing.T) {
	cfg := inproc.Config(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cfg.Failover.PrimaryMisses, cfg.Failover.BackupMisses = 100, 100 // Only the test swaps the roles.
	cfg.Failover.GrantValidity = time.Second

	calls, release := make(chan string, 100), make(chan struct{})
	connector := upstream.Blocking(2, func(ctx context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
		calls <- fmt.Sprintf("%d %s %v", d.Seq, d.Body, d.Redelivered)
		switch string(d.Body) {
		case "refuse":
			return nil, upstream.Reject("refused")
		case "push":
			return nil, d.Stream.Push(nil)
		case "slow":
			select {
			case <-release:
			case <-ctx.Done():
				calls <- "cancelled"
				return nil, ctx.Err()
			}
		}
		return d.Body, nil
	})
	options := func(name string) node.Options {
		return node.Options{Name: name, Connector: connector, Processor: func(r *node.Request) node.Verdict {
			if string(r.Body) == "banned" {
				return node.Reject("banned")
			}
			return node.Pass()
		}}
	}
	if err := node.Run(ctx, cfg, options("a")); err == nil || !strings.Contains(err.Error(), "upstream.url") {
		t.Errorf("with no URL in the file: %v", err)
	}
	cfg.Upstream.Address, cfg.Upstream.URL = netip.AddrPort{}, must(url.Parse("test://switch"))
	if err := node.Run(ctx, cfg, node.Options{Name: "a"}); err == nil || !strings.Contains(err.Error(), "no connector") {
		t.Errorf("with no connector for the URL: %v", err)
	}
	for _, name := range []string{"a", "b"} {
		inproc.Go(t, func(ctx context.Context) error { return node.Run(ctx, cfg, options(name)) })
	}
	inproc.Go(t, func(ctx context.Context) error { return arbiter.Run(ctx, cfg, arbiter.Options{Name: "x"}) })
	client, operator := must(terminal.Dial(ctx, cfg, terminal.Options{})), must(admin.Dial(cfg))
	defer client.Close()
	defer operator.Close()
	stream := must(client.Open(ctx))

	send := func(bodies ...string) {
		for _, body := range bodies {
			must(stream.Send(ctx, []byte(body)))
		}
	}
	outcomes := func(wants ...string) {
		t.Helper()
		var r [1]terminal.Result
		for _, want := range wants {
			must(stream.Recv(ctx, r[:]))
			if !strings.HasPrefix(fmt.Sprintf("%v %s", r[0].Kind, r[0].Body), want) {
				t.Fatalf("got %v %q, want %q", r[0].Kind, r[0].Body, want)
			}
		}
	}
	called := func(wants ...string) { // They may come in any order, since two nodes may be involved.
		t.Helper()
		missing := map[string]bool{}
		for _, want := range wants {
			missing[want] = true
		}
		for len(missing) > 0 {
			select {
			case got := <-calls:
				if !missing[got] {
					t.Fatalf("the connector got %q, want %q", got, wants)
				}
				delete(missing, got)
			case <-ctx.Done():
				t.Fatalf("the connector did not get %v", missing)
			}
		}
	}

	send("banned", "refuse", "push")
	must(stream.SendRequests(ctx, terminal.Request{Body: []byte("late"), Deadline: time.Now().Add(-time.Hour)}))
	outcomes("rejected banned", "unknown refused", "unknown "+upstream.ErrNoEvents.Error(), "unknown its deadline had passed")
	called("2 refuse false", "3 push false")

	send("slow", "next")
	called("5 slow false")
	for err := errors.New("not tried"); err != nil && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		err = operator.Switchover(ctx) // It is refused until the backup has started.
	}

	// A halt holds back even what was sent before it, and rejects nothing.
	primary := *must(operator.Status(ctx)).Primary
	if err := operator.Set(ctx, primary, "halt", "true"); err != nil {
		t.Fatal(err)
	}
	close(release) // The old primary finishes the call, and passes its outcome on.
	select {
	case got := <-calls:
		t.Fatalf("under a halt, the connector got %q", got)
	case <-time.After(100 * time.Millisecond):
	}
	if err := operator.Delete(ctx, primary, "halt"); err != nil {
		t.Fatal(err)
	}
	send("new")
	outcomes("replied slow", "replied next", "replied new")
	called("6 next false", "7 new false")
}
