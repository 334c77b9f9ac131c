package operations

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

var screenshots = flag.String("screenshots", "", "save the dashboard's scenes in this `directory`")

// dashboardOf serves a member's page where the browser can reach it.
func (s *site) dashboardOf(m *lan.Member) *httptest.Server {
	target, err := neturl.Parse(url(m))
	s.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = transport(m.Host)
	server := httptest.NewServer(proxy)
	s.Cleanup(server.Close)
	return server
}

// shows waits for an expression on a desk's screen and on a phone's, and checks at each
// that nothing is cut off or lies beyond the edge.
func (b browser) shows(scene, expression string) {
	b.Helper()
	for _, width := range []int64{1280, 390} {
		_, err := chromedp.Run(b.ctx, chromedp.EmulateViewport(width, 900))
		b.must(err)
		b.awaits(fmt.Sprintf(`innerWidth === %d && (%s)`, width, expression))
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.must(err)
			b.must(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", scene, width)), picture, 0o600))
		}
		b.awaits(`all("header > *, section, .scroll, .box, .box b, .state, td, dd, li").every((e) =>
			e.getBoundingClientRect().right <= innerWidth && e.scrollWidth <= e.clientWidth + 1)`)
	}
}

func TestDashboardInTrouble(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, lan.ClusterOptions{HTTP: true})
	var listener net.Listener
	var err error
	s.Upstream.Do(func() { listener, err = net.Listen("tcp", s.UpstreamAddress().String()) })
	s.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	server.Start()
	defer server.Close()
	s.Start()
	primary, backup := s.Roles()
	s.onDesk(s.Config, "publish", "--name", strings.Repeat("W", 64), "--count", "1000000", "--rate", "10", "--timeout", "0", "--json")
	page := s.dashboardOf(s.Arbiters[0])
	b := s.browse(page.URL)
	b.shows("well", `text("#health") === "ok" && text("#failover").includes("would be survived") && all(".out.flowing").length === 1 && all("#terminals td").length === 8`)
	b.awaits(fmt.Sprintf(`text("#origin") === "cluster %d, as x sees it"`, s.cfg.Cluster))

	// Neither a refresh nor a change of the computer's clock disturbs the reader.
	b.awaits(`getSelection().selectAllChildren(all("#upstream-box .dim")[0]), Date.now = () => 4e12, window.since = performance.now()`)
	b.awaits(`performance.now() - since > 2500 && text("#age") === "live" && getSelection().toString().startsWith("http://")`)

	s.Cluster.Run("settings", "set", "halt", "true: drill")
	b.shows("held", `text("#problems").includes("drill") && parseInt(text("#queues-now .pending")) > 0 && all(".in.flowing").length === 1 && !all(".out.flowing").length`)
	s.Cluster.Run("settings", "delete", "halt")

	s.LAN.Partition(backup.Host)
	b.shows("partition", `text("#failover").includes("would not be survived") && all("[data-node].down").length === 1 && all(".out.flowing").length === 1`)
	s.LAN.Heal()
	s.AwaitHealth(report.OK)

	server.Close()
	b.shows("dead-server", `text("#health") === "down" && text("#upstream-box.down").includes("fails its check") &&
		text("#problems").includes("connection refused") && !all(".out.flowing").length && / s lag/.test(text("#latency-now"))`)

	s.LAN.Partition(primary.Host, backup.Host)
	b.shows("no-nodes", `all(".box.unknown").length === 2 && text("#terminals").includes("Unknown")`)

	page.Close()
	b.awaits(`text("#health") === "stale" && text("#age") !== "live"`)
}

func TestDashboardOfAQuorumWithNoPrimary(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.Start()
	s.Upstream.Kill()
	cmd := s.Command("publish", "--until", "accepted")
	cmd.Stdin = strings.NewReader("1\n2\n3\n")
	s.ends(s.Desk.StartCmd(cmd), 0)
	s.Await("every node has the backlog", func(c report.Cluster) bool { return c.Nodes[0].Up && c.Nodes[0].Quorum.Backlog == 3 })
	b := s.browse(s.dashboardOf(s.A).URL)
	s.LAN.Partition(s.A.Host)
	b.shows("no-primary", `/No primary.*backlog 3/.test(text("#summary")) && text("[data-node=a] .gauges") === "backlog 3"`)
}
