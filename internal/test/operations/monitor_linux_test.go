package operations

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/upstream"
)

func TestUpstreamAndProxyShowTheirHealth(t *testing.T) {
	s := prepare(t)
	s.Upstream.Command = append(s.Upstream.Command, "--http", "127.0.0.1:7490")
	s.Start()
	s.onDesk(s.Config, "proxy", "--listen", "127.0.0.1:8080", "--http", "127.0.0.1:7490")
	awaits := func(h *lan.Host, page string, want int, text string) (body string) {
		lan.Eventually(t, patience, page+" on "+h.Name+" has "+text, func() bool {
			var status int
			status, body = s.ask(h, http.MethodGet, "http://127.0.0.1:7490"+page, "")
			return status == want && strings.Contains(body, text)
		})
		return body
	}
	awaits(s.Upstream.Host, "/healthz", 200, "ok")
	awaits(s.Desk, "/healthz", 200, "ok")
	s.ask(s.Desk, http.MethodGet, "http://127.0.0.1:8080/", "")
	for h, counter := range map[*lan.Host]string{s.Upstream.Host: "server_delivered_total", s.Desk: "proxy_replied_total"} {
		metrics := awaits(h, "/metrics", 200, fmt.Sprintf("understudy_%s{cluster_id=\"%d\"} 1\n", counter, s.cfg.Cluster))
		if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("%v, %v in:\n%s", err, problems, metrics)
		}
	}
	s.Upstream.Kill()
	awaits(s.Desk, "/healthz", 503, "cannot reach the upstream")
}

func TestHandlerReportsWhatIsDownBehindIt(t *testing.T) {
	s := startLocal(t)
	s.must(s.processes["upstream"].Process.Kill())
	s.awaitLocal(func(c report.Cluster) bool { return c.Health == report.Down })

	var check atomic.Pointer[func() error]
	check.Store(new(func() error { return errors.New("the ledger is closed") }))
	handler := upstream.Async(func(_ context.Context, d *upstream.Delivery, r upstream.Responder) { r.Reply(d.Body) }).
		WithCheck(func(context.Context) error { return (*check.Load())() })
	monitor := new(upstream.Monitor)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := upstream.Run(t.Context(), s.cfg, upstream.Options{Handler: handler, Monitor: monitor}); err != nil {
			t.Error(err)
		}
	})
	shows := func(text string) {
		s.awaitLocal(func(c report.Cluster) bool {
			return c.Health == report.Down && slices.ContainsFunc(c.Problems, func(p string) bool { return strings.Contains(p, text) })
		})
		page := httptest.NewRecorder()
		monitor.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/gateway/healthz", nil))
		if page.Code != http.StatusServiceUnavailable || !strings.Contains(page.Body.String(), text) {
			t.Errorf("healthz: %d %s", page.Code, page.Body)
		}
	}
	shows("the ledger is closed")
	check.Store(new(func() error { return nil }))
	s.awaitLocal(func(c report.Cluster) bool { return c.Health == report.OK })
	s.must(monitor.Health())
	check.Store(new(func() error { <-t.Context().Done(); return nil }))
	shows("has not returned")
}
