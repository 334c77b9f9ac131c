package faults

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const proxyAddress = "127.0.0.1:8080"

// A shop is a cluster with a proxy on the desk. Behind it is a card server that knows
// nothing of idempotency keys, or the reference upstream with a journal.
type shop struct {
	*rig
	proxy  *lan.Member
	client *http.Client
	lines  string // It is the reference upstream's output.

	cashier    cashier
	stopServer func()

	mu      sync.Mutex
	charged map[string]int
}

// A cashier is what the card server does after a charge. It returns the status.
type cashier func(sale string) int

func atOnce(string) int { return http.StatusOK }

// inEachArrangement runs a test for a pair, and for a quorum.
func inEachArrangement(t *testing.T, test func(*testing.T, lan.ClusterOptions)) {
	t.Helper()
	if !*strict {
		t.Parallel()
	}
	t.Run("pair", func(t *testing.T) { test(t, lan.ClusterOptions{}) })
	t.Run("quorum", func(t *testing.T) { test(t, lan.ClusterOptions{Quorum: 3}) })
}

func openShop(t *testing.T, o lan.ClusterOptions, cashier cashier) *shop {
	t.Helper()
	o.HTTP = true
	s := &shop{rig: prepare(t, o), cashier: cashier, charged: map[string]int{}}
	s.startServer()
	s.open()
	return s
}

func (s *shop) startServer() {
	s.t.Helper()
	var listener net.Listener
	var err error
	s.Upstream.Do(func() { listener, err = net.Listen("tcp", s.UpstreamAddress().String()) })
	s.must(err)
	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sale, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		s.charged[string(sale)]++
		s.mu.Unlock()
		w.WriteHeader(s.cashier(string(sale)))
		_, _ = w.Write(sale) // The till checks it.
	})}
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	s.stopServer = func() { _ = server.Close() }
	s.t.Cleanup(s.stopServer)
}

func openNativeShop(t *testing.T, o lan.ClusterOptions) *shop {
	t.Helper()
	s := &shop{rig: prepare(t, o), lines: filepath.Join(t.TempDir(), "lines")}
	s.Upstream.Command = append(s.Upstream.Command, "--out", s.lines, "--state", t.TempDir())
	s.open()
	return s
}

func (s *shop) open() {
	s.t.Helper()
	s.Start()
	s.settle()
	s.proxy = &lan.Member{Host: s.Desk, Command: s.Command("proxy", "--listen", proxyAddress).Args}
	s.startProxy()
	s.client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 100,
		DialContext: func(_ context.Context, network, address string) (c net.Conn, err error) {
			s.Desk.Do(func() { c, err = net.Dial(network, address) })
			return c, err
		}}}
	s.t.Cleanup(s.client.CloseIdleConnections)
}

func (s *shop) startProxy() {
	s.t.Helper()
	s.proxy.Start()
	s.proxy.Await("listening", patience)
}

func (s *shop) settle() {
	s.t.Helper()
	s.noteRoles(s.AwaitHealth(report.OK))
}

func (s *shop) terminate(members ...*lan.Member) {
	s.t.Helper()
	for _, m := range members {
		m.Signal(syscall.SIGTERM)
	}
	for _, m := range members {
		if code := m.Wait(patience); code != 0 {
			s.t.Fatalf("%s stopped with code %d", m.Name, code)
		}
	}
}

// charges counts how often a sale has taken effect.
func (s *shop) charges(sale string) int {
	s.t.Helper()
	if s.lines != "" {
		text, err := os.ReadFile(s.lines)
		s.must(err)
		return strings.Count(string(text), sale+"\n")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.charged[sale]
}

// A receipt is what a till gets for one HTTP request. Its outcome is empty if the connection broke.
type receipt struct {
	outcome string
	status  int
	body    string
}

func (r receipt) taken() bool { return r.outcome != "" && r.outcome != "not-sent" }

func paid(sale string) receipt { return receipt{"replied", http.StatusOK, sale} }

// post may be called from any goroutine.
func (s *shop) post(key, sale string) receipt {
	request, err := http.NewRequest(http.MethodPost, "http://"+proxyAddress+"/charges", strings.NewReader(sale))
	if err != nil {
		return receipt{body: err.Error()}
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := s.client.Do(request)
	if err != nil {
		return receipt{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return receipt{body: err.Error()}
	}
	return receipt{response.Header.Get("Understudy-Outcome"), response.StatusCode, string(body)}
}

// pay tries again until the gateway has taken the request and given it an outcome.
func (s *shop) pay(key, sale string) (r receipt) {
	s.t.Helper()
	lan.Eventually(s.t, patience, "an outcome for "+sale, func() bool {
		r = s.post(key, sale)
		return r.taken()
	})
	return r
}

// begin posts a sale in the background, and returns once it has reached the server.
func (s *shop) begin(sale string) <-chan receipt {
	s.t.Helper()
	done := make(chan receipt, 1)
	go func() { done <- s.post(sale, sale) }()
	lan.Eventually(s.t, patience, sale+" reaches the server", func() bool { return s.charges(sale) > 0 })
	return done
}

func (s *shop) paidOnce(when, sale string, r receipt) {
	s.t.Helper()
	if n := s.charges(sale); r != paid(sale) || n != 1 {
		s.t.Fatalf("%s: %s was charged %d times, and the till got %+v", when, sale, n, r)
	}
}

func saleName(n int) string { return fmt.Sprintf("sale-%06d", n) }
