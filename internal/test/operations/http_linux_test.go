package operations

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// metric sums the series of one name whose lines have every text.
func (s *site) metric(m *lan.Member, name string, texts ...string) (sum float64) {
	s.Helper()
	for line := range strings.Lines(s.get(m, "/metrics", http.StatusOK)) {
		matches := strings.HasPrefix(line, "understudy_"+name+"{")
		for _, text := range texts {
			matches = matches && strings.Contains(line, text)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			s.must(err)
			sum += value
		}
	}
	return sum
}

func TestHTTPIsLocalAndOnlyReads(t *testing.T) {
	s := prepare(t)
	x := s.Arbiters[0]
	x.Command = append(x.Command, "--http", ":7482", "--http-host", "gateway.example")
	s.Start()
	primary, backup := s.Roles()
	if status, _ := s.ask(s.Desk, http.MethodGet, fmt.Sprintf("http://%s:7480/healthz", s.A.Addr), ""); status != 0 {
		t.Errorf("another host got %d from a node with no --http", status)
	}
	for name, want := range map[string]int{"": 200, "gateway.example:7482": 200, "localhost": 200, "[::1]:7482": 200, "rebound.example:7482": 421, "localhost.example": 421} {
		if status, body := s.ask(s.Desk, http.MethodGet, fmt.Sprintf("http://%s:7482/status", x.Addr), name); status != want {
			t.Errorf("as %q: %d, want %d: %s", name, status, want, body)
		}
	}
	for _, path := range []string{"/", "/status", "/metrics", "/healthz", "/assets/app.js"} {
		for method, want := range map[string]int{"GET": 200, "HEAD": 200, "POST": 405, "PUT": 405, "DELETE": 405} {
			if status, _ := s.ask(primary.Host, method, url(primary)+path, ""); status != want {
				t.Errorf("%s %s: %d, want %d", method, path, status, want)
			}
		}
	}
	s.get(primary, "/switchover", http.StatusNotFound)
	s.get(primary, "/healthz?role=primary", http.StatusOK)
	s.get(backup, "/healthz?role=primary", http.StatusServiceUnavailable)

	terminal := s.copyOf("data.key")
	for _, command := range []string{"switchover", "drain a", "promote b", "settings set halt true", "trace k"} {
		s.ends(s.onDesk(terminal, strings.Fields(command)...), 1, "keys.control")
	}
	var status report.Cluster
	s.must(json.Unmarshal([]byte(s.get(backup, "/status", http.StatusOK)), &status))
	if status.Epoch != 1 || status.Primary == nil || *status.Primary != primary.Name {
		t.Errorf("something changed: %+v", status)
	}

	backup.RemoveAddress()
	lan.Eventually(t, patience, "a node with no network is not healthy", func() bool {
		status, body := s.ask(backup.Host, http.MethodGet, url(backup)+"/healthz", "")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "network.interface")
	})
}

func TestTheHTTPPortIsSharedOrRefused(t *testing.T) {
	s, other := prepare(t), t.TempDir()
	s.A.Start()
	s.A.Await("http://127.0.0.1:7480/", patience)
	s.ends(s.A.StartCmd(s.Command("node", "--name", "b", "--http", "127.0.0.1:7480")), 1, "--http", "in use")
	s.ends(s.A.StartCmd(s.Command("node", "--name", "b", "--http", "7480")), 1, "--http", "HOST:PORT")

	s.ends(s.Desk.Start(lan.Binary(t), "init", other, "--network", "lo", "--upstream", "127.0.0.1:7400"), 0)
	second := s.A.Host.Start(lan.Binary(t), "node", "--name", "a", "--config", other+"/understudy.toml")
	second.Await("serving HTTP", patience)
	s.contains(second.Stderr(), "the usual HTTP port is not free")

	s.B.RemoveAddress()
	s.B.Command = append(s.B.Command, "--http", s.B.Addr.String()+":80")
	s.B.Start()
	s.B.Await("waiting for this host to have the address", patience)
	s.B.Reconnect()
	s.B.Await("serving HTTP", patience)
}

func TestMetricsTraceTroubleToATerminal(t *testing.T) {
	s := prepare(t)
	s.Start()
	primary, backup := s.Roles()
	s.ends(s.publish(markup, "one\ntwo\n"), 0)
	lossy := s.LAN.Host("lossy")
	lossy.Lose(0.1)
	s.ends(lossy.StartCmd(s.Command("publish", "--name", "lossy", "--count", "5000", "--json")), 0)

	quoted := "terminal=" + strconv.Quote(markup)
	for what, check := range map[string]struct{ got, least, most float64 }{
		"requests":           {s.metric(primary, "requests_total"), 5002, 5002},
		"those of one":       {s.metric(primary, "terminal_requests_total", quoted), 2, 2},
		"its losses":         {s.metric(primary, "terminal_repairs_total", quoted, "gaps"), 0, 0},
		"the other's losses": {s.metric(primary, "terminal_repairs_total", `"lossy"`, "gaps"), 1, 1e6},
		"resends to it":      {s.metric(primary, "terminal_repairs_total", `"lossy"`, "resent"), 1, 1e6},
		"latencies":          {s.metric(primary, "latency_seconds_count"), 2, 5002},
		"standbys":           {s.metric(backup, "standby_ready") - s.metric(primary, "standby_ready"), 1, 1},
	} {
		if check.got < check.least || check.got > check.most {
			t.Errorf("%s: %v, want %v to %v", what, check.got, check.least, check.most)
		}
	}
	s.Await("the upstream has announced its table of keys", func(c report.Cluster) bool {
		return !slices.ContainsFunc(c.Nodes, func(n report.Member) bool { return n.IdempotencyKeys == nil })
	})
	page := s.get(primary, "/metrics", http.StatusOK)
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	quorumPage, fixPage := metricsOfANode(t, lan.ClusterOptions{Quorum: 1, HTTP: true}), metricsOfANode(t, lan.ClusterOptions{FIX: true})
	for _, name := range regexp.MustCompile(`understudy_\w+`).FindAllString(s.read(rules), -1) {
		switch strings.Split(name, "_")[1] {
		case "backlog", "dead", "replica", "snapshot":
			s.contains(quorumPage, "\n"+name+"{")
		case "fix":
			s.contains(fixPage, "\n"+name+"{")
		default:
			s.contains(page, "\n"+name+"{")
		}
	}

	// The one that waits must stand out among more than the metrics have room for.
	for i := range report.MaxTerminals {
		s.ends(s.publish(fmt.Sprint("till-", i), "one\ntwo\n"), 0)
	}
	s.Cluster.Run("settings", "set", "rate.waiter", "1")
	s.publish("waiter", strings.Repeat("held\n", 100))
	lan.Eventually(t, patience, "the lag shows", func() bool { return s.metric(primary, "terminal_lag_seconds", `"waiter"`) > 1 })
	if n := strings.Count(s.get(primary, "/metrics", http.StatusOK), "\nunderstudy_terminal_lag_seconds{"); n != report.MaxTerminals {
		t.Errorf("%d terminals have metrics, want %d", n, report.MaxTerminals)
	}
	for line := range strings.Lines(primary.Stderr() + backup.Stderr() + s.Upstream.Stderr()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

// metricsOfANode starts one node of another kind of cluster.
func metricsOfANode(t *testing.T, o lan.ClusterOptions) string {
	t.Helper()
	s := newSiteWith(t, o)
	s.A.Start()
	s.A.Await("serving HTTP", patience)
	return s.get(s.A, "/metrics", http.StatusOK)
}

const rules = "../../../monitoring/alerts.yml"

func TestAlertRules(t *testing.T) {
	lan.Require(t, "promtool")
	s := prepare(t)
	s.ends(s.Desk.Start("promtool", "test", "rules", "../../../monitoring/alerts_test.yml"), 0, "SUCCESS")
	guide := s.read("../../../docs/operations.md")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(s.read(rules), -1) {
		s.contains(guide, "`"+alert[1]+"`")
	}
}
