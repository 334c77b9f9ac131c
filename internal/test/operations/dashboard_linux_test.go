package operations

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

type browser struct {
	*site
	ctx context.Context
}

func (s *site) browse(url string) browser {
	s.Helper()
	lan.Require(s.T, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(patience))
	if os.Geteuid() == 0 { // We are root in the test's namespace.
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	s.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	b := browser{s, ctx}
	b.open(url)
	return b
}

func (b browser) open(url string) {
	b.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Navigate(url))
	b.must(err)
}

// awaits waits until a JavaScript expression is true. In it, all(selector) lists
// elements, and text(selector) is the first one's text.
func (b browser) awaits(expression string) {
	b.Helper()
	const helpers = `{ const all = (q) => [...document.querySelectorAll(q)], text = (q) => all(q)[0]?.textContent ?? ""; !!(%s) }`
	lan.Eventually(b.T, patience, expression, func() bool {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(helpers, expression)))
		b.must(err)
		return ok
	})
}

func TestDashboard(t *testing.T) {
	s := startLocal(t)
	s.start("load", "publish", "--name", markup, "--count", "1000000", "--rate", "500", "--json")
	s.set("app.note", markup)
	b := s.browse(s.page)
	b.awaits(`text("#health") === "ok" && all("[data-node]").length === 2 && text("#diagram").includes("followed by a, b")`)
	b.awaits(`text("#terminals td") === ` + strconv.Quote(markup) + ` && text("#settings").includes(` + strconv.Quote(markup) + `)`)
	b.awaits(`Math.abs(parseInt(text("#rate-now .answered")) - 500) < 100 && /\d .?s p99/.test(text("#latency-now"))`)
	b.awaits(`all(".series").length === 9 && all(".series").every((p) => p.getTotalLength() > 0)`)
	b.awaits(`all("script").length === 1 && performance.getEntriesByType("resource").every((r) => r.name.startsWith(origin))`)
	// The policy would stop markup even if the page let some in.
	b.awaits(`(() => { try { document.createElement("p").innerHTML = "<b>" } catch { return true } })()`)

	s.set("halt", "true")
	b.shows("halt", `parseInt(text("#rate-now .rejected")) > 0 && all(".in.flowing.degraded").length === 1 && !all(".out.flowing").length`)
	s.set("halt", "false")

	primary := *s.awaitLocal(func(c report.Cluster) bool { return c.Health == report.OK }).Primary
	s.must(s.processes[primary].Process.Kill())
	b.awaits(`text("#health") === "degraded" && text("#problems").includes("node ` + primary + ` does not answer")`)
	b.awaits(`all("[data-node].down").length === 1 && all("[data-node].primary").length === 1 && text("#swaps li").includes("the primary")`)
	b.awaits(`all(".swap-name").length === 3`)

	// A frozen server is the hard case: no request fails, they only hang.
	s.must(s.processes["x"].Process.Signal(syscall.SIGSTOP))
	b.awaits(`text("#health") === "stale" && all("#stale")[0].checkVisibility() && getComputedStyle(all("main")[0]).opacity < 0.5`)
	s.must(s.processes["x"].Process.Signal(syscall.SIGCONT))
	b.awaits(`text("#health") === "degraded" && !all("#stale")[0].checkVisibility()`)

	b.open(s.withFiveNodes())
	b.shows("five-nodes", `all("[data-node]").length === 5 && !text("#diagram").includes("arbiter") && text("#age") === "live"`)
	b.awaits(`text("#settings dd.down") === ` + strconv.Quote(markup))
}

// withFiveNodes serves the page with a status that has five nodes and no arbiter.
func (s *local) withFiveNodes() string {
	status := s.awaitLocal(func(report.Cluster) bool { return true })
	status.Arbiters = nil
	for len(status.Nodes) < 5 {
		status.Nodes = append(status.Nodes, report.Member{Name: fmt.Sprint(strings.Repeat("w", 31), len(status.Nodes)), Up: true,
			Address: "127.0.0.1", Version: "v2", Role: report.Backup, Node: &report.Node{}})
	}
	status.Nodes[4].HookError = markup
	target, err := neturl.Parse(s.page)
	s.must(err)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(status) })
	server := httptest.NewServer(mux)
	s.Cleanup(server.Close)
	return server.URL
}

func TestDemoServesTheDashboard(t *testing.T) {
	t.Parallel()
	lan.Require(t)
	s, tmp := &site{T: t}, t.TempDir()
	cmd := exec.CommandContext(t.Context(), lan.Binary(t), "demo", "--web")
	cmd.Env, cmd.Stderr = []string{"TMPDIR=" + tmp}, t.Output()
	out, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	var page string
	for lines := bufio.NewScanner(out); page == "" && lines.Scan(); {
		page = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	lan.Eventually(t, patience, "the demo's terminals show at "+page, func() bool {
		response, err := http.Get(page + "status")
		s.must(err)
		defer response.Body.Close()
		var status report.Cluster
		return json.NewDecoder(response.Body).Decode(&status) == nil && len(status.Nodes[0].Traffic) >= 3
	})
	s.must(cmd.Process.Signal(os.Interrupt))
	s.must(cmd.Wait())
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}
