package node_test

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/test/notifytest"
	"github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/terminal"
	"github.com/understudy-ha/understudy/upstream"
)

// A Processor that never returns wedges the loop, while all else in the process runs on.
func TestAWedgedLoopStopsTheWatchdogsPings(t *testing.T) {
	const ping, limit, address = "WATCHDOG=1", 200 * time.Millisecond, "127.0.0.1:7480"
	cfg, systemd := inproc.Config(t), notifytest.Listen(t)
	t.Setenv("NOTIFY_SOCKET", systemd.Path)
	inproc.Go(t, func(ctx context.Context) error {
		return arbiter.Run(daemon.AsProgram(ctx, daemon.Program{}), cfg, arbiter.Options{Name: "x"})
	})
	inproc.Go(t, func(ctx context.Context) error {
		return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(func(_ context.Context, _ *upstream.Delivery, r upstream.Responder) { r.Reply(nil) })})
	})
	// Each member reads the limit as it starts, so only the node pings.
	systemd.Await("READY=1", "STATUS=")
	if n := systemd.Count(ping, limit); n > 0 {
		t.Fatalf("%d pings that nobody asked for", n)
	}
	t.Setenv("WATCHDOG_USEC", "200000")

	wedged, free := make(chan struct{}), make(chan struct{})
	wedge, release := sync.OnceFunc(func() { close(wedged) }), sync.OnceFunc(func() { close(free) })
	defer release()
	inproc.Go(t, func(ctx context.Context) error {
		ctx = daemon.AsProgram(ctx, daemon.Program{HTTP: web.Options{Address: address}})
		return node.Run(ctx, cfg, node.Options{Name: "a",
			Processor: func(*node.Request) node.Verdict {
				wedge() // A node that regains its role checks the request again.
				<-free
				return node.Pass()
			}})
	})
	systemd.Await("STATUS=primary", ping)
	healthz := func() int {
		response, err := http.Get("http://" + address + "/healthz")
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		return response.StatusCode
	}
	client, err := terminal.Dial(t.Context(), cfg, terminal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	stream, err := client.Open(t.Context())
	if err == nil {
		_, err = stream.Send(t.Context(), nil)
	}
	if err != nil {
		t.Fatal(err)
	}

	<-wedged
	systemd.Await("STATUS=the working loop has stopped turning")
	if n := systemd.Count(ping, 5*limit); n > 0 {
		t.Errorf("%d pings from a wedged loop", n)
	}
	if status := healthz(); status != http.StatusServiceUnavailable {
		t.Errorf("/healthz says %d of a wedged loop", status)
	}
	release()
	systemd.Await(ping)
	lan.Eventually(t, time.Minute, "/healthz recovers", func() bool { return healthz() == http.StatusOK })
}
