package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	health "github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const asProgram = "PAYMENTS_TEST_AS_PROGRAM"

// The test binary doubles as the program, which saves building it.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	lan.MainWithBinary(m)
}

func TestTheShow(t *testing.T) {
	lan.Require(t, "curl")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	cmd.Env = []string{asProgram + "=1", "TMPDIR=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	p := lan.New(t).Host("h").StartCmd(cmd)
	if code := p.Wait(90 * time.Second); code != 0 {
		t.Fatalf("exit code %d:\n%s%s", code, p.Stdout(), p.Stderr())
	}
	t.Log(p.Stdout())
	for _, want := range []string{`kill -9 of node`, `kill -9 of the proxy`, `tried again [1-9]`, ` 4  charged, then hung`, ` 240  charged once: lost 0, doubled 0`} {
		if !regexp.MustCompile(want).MatchString(p.Stdout()) {
			t.Errorf("it does not print %q", want)
		}
	}
}

func TestTheAuditFindsFaults(t *testing.T) {
	one, two, three, four := receipt{sale{1, 5}, 1}, receipt{sale{2, 5}, 2}, receipt{sale{3, 5}, 4}, receipt{sale{4, 5}, 5}
	p := processor{charges: []receipt{one, two, {sale{2, 5}, 3}, {sale{4, 6}, 5}}}
	if got, want := p.audit([]receipt{one, two, three, four}), (tally{once: 1, lost: 2, doubled: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// A shop is the real binary on a LAN, with a troubled server behind it.
type shop struct {
	*lan.Cluster
	server *troubled
}

func openShop(t *testing.T) shop {
	s := shop{lan.NewCluster(lan.New(t), lan.ClusterOptions{HTTP: true, Settings: map[string]string{"connector.deduplicates": "true", "connector.timeout": `"300ms"`}}), newServer()}
	var listener net.Listener
	var err error
	s.Upstream.Do(func() { listener, err = net.Listen("tcp", s.UpstreamAddress().String()) })
	if err != nil {
		t.Fatal(err)
	}
	web := &http.Server{Handler: s.server}
	t.Cleanup(func() { web.Close() })
	go func() { _ = web.Serve(listener) }()
	s.Start()
	return s
}

// strike kills the primary, freezes the next, and has the last hand over, with the
// load going on between.
func (s shop) strike(progress func()) {
	for _, blow := range []func(primary *lan.Member){
		func(m *lan.Member) { m.Kill(); progress(); m.Start() },
		func(m *lan.Member) { m.Freeze(); progress(); m.Thaw() },
		func(*lan.Member) { s.Run("switchover") },
	} {
		progress()
		primary, _ := s.RolesIn(s.AwaitHealth(health.OK))
		blow(primary)
	}
}

func (s shop) check(t *testing.T, receipts []receipt) {
	t.Helper()
	if got := s.server.audit(receipts); got != (tally{once: len(receipts)}) || len(s.server.charges) != len(receipts) {
		t.Errorf("%d sales, %d charges: %+v", len(receipts), len(s.server.charges), got)
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if len(s.server.caused) != len(troubles) {
		t.Errorf("the server caused only %v", s.server.caused)
	}
	t.Logf("%d sales; %v", len(receipts), s.server.caused)
}

func TestEachSaleIsChargedOnceThroughTheProxy(t *testing.T) {
	const proxyAddress = "127.0.0.1:8080"
	s := openShop(t)
	startProxy := func() *lan.Process {
		p := s.Desk.StartCmd(s.Command("proxy", "--listen", proxyAddress))
		p.Await("listening", 20*time.Second)
		return p
	}
	proxy := startProxy()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DialContext: func(_ context.Context, network, address string) (c net.Conn, err error) {
		s.Desk.Do(func() { c, err = net.Dial(network, address) })
		return c, err
	}}}
	post := func(n int) (r receipt, err error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+proxyAddress+"/charges", strings.NewReader(fmt.Sprintf(`{"sale":%d,"cents":5}`, n)))
		request.Header.Set("Idempotency-Key", fmt.Sprint("sale-", n))
		response, err := client.Do(request)
		if err != nil {
			return r, err
		}
		defer response.Body.Close()
		if outcome := response.Header.Get("Understudy-Outcome"); outcome != "replied" || response.StatusCode != http.StatusCreated {
			t.Errorf("sale %d: %s, %s", n, response.Status, outcome) // Only the proxy's death may show.
		}
		return r, json.NewDecoder(response.Body).Decode(&r)
	}

	var (
		wg                   sync.WaitGroup
		mu                   sync.Mutex
		receipts             []receipt
		begun, done, retries atomic.Int64
		closing              atomic.Bool
	)
	t.Cleanup(wg.Wait)
	for range 64 {
		wg.Go(func() {
			for !closing.Load() && t.Context().Err() == nil {
				n := int(begun.Add(1))
				r, err := post(n)
				for ; err != nil && t.Context().Err() == nil; r, err = post(n) {
					retries.Add(1)
					time.Sleep(20 * time.Millisecond)
				}
				if err == nil && r.Number != n {
					t.Errorf("sale %d got the receipt of sale %d", n, r.Number)
				}
				mu.Lock()
				receipts = append(receipts, r)
				mu.Unlock()
				done.Add(1)
			}
		})
	}
	progress := func() {
		goal := done.Load() + 200
		lan.Eventually(t, 30*time.Second, "more sales", func() bool { return done.Load() >= goal })
	}
	s.strike(progress)
	if n := retries.Load(); n != 0 {
		t.Errorf("failovers made the tills try again %d times", n)
	}
	proxy.Kill()
	startProxy()
	progress()
	closing.Store(true)
	wg.Wait()
	if retries.Load() == 0 {
		t.Error("no till had to try again through the restarted proxy")
	}
	s.check(t, receipts)
}

// With no key of the caller's, every node must make the same one.
func TestEachPublishedSaleIsChargedOnce(t *testing.T) {
	const count = 1200
	s := openShop(t)
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "{\"sale\":%d,\"cents\":5}\n", n)
	}
	cmd := s.Command("publish", "--streams", "48")
	cmd.Stdin = strings.NewReader(lines.String())
	publish := s.Desk.StartCmd(cmd)
	charged := func() int {
		s.server.processor.mu.Lock()
		defer s.server.processor.mu.Unlock()
		return len(s.server.charges)
	}
	lan.Eventually(t, 30*time.Second, "some charges", func() bool { return charged() >= 100 })
	primary, _ := s.Roles()
	primary.Kill()
	if charged() == count {
		t.Fatal("all was charged before the primary was killed")
	}
	if code := publish.Wait(60 * time.Second); code != 0 {
		t.Fatalf("publish: exit code %d: %s", code, publish.Stderr())
	}
	var receipts []receipt
	for line := range strings.Lines(publish.Stdout()) {
		var r receipt
		if err := json.NewDecoder(strings.NewReader(line)).Decode(&r); err != nil || r.Number != len(receipts) {
			t.Fatalf("line %d of the output is %q", len(receipts)+1, line)
		}
		receipts = append(receipts, r)
	}
	s.check(t, receipts)
	if len(receipts) != count {
		t.Errorf("%d replies to %d lines", len(receipts), count)
	}
}
