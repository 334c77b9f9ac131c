package faults

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

type step struct {
	name string
	do   func()
}

func (s *shop) restart(members ...*lan.Member) {
	s.t.Helper()
	s.terminate(members...)
	for _, m := range members {
		m.Start()
	}
	s.settle()
}

func (s *shop) crashAndStart(members ...*lan.Member) {
	s.t.Helper()
	for _, m := range members {
		m.Kill()
	}
	for _, m := range members {
		m.Start()
	}
	s.settle()
}

func (s *shop) crashProxy() {
	s.proxy.Kill()
	s.startProxy()
}

// keysOutlive makes a sale before each step, and retries every sale so far after it.
func (s *shop) keysOutlive(more ...step) {
	steps := append([]step{
		{"a crash of the proxy", s.crashProxy},
		{"a failover", func() { s.crashAndStart(s.primary) }},
		{"a switchover", func() { s.Run("switchover") }},
		{"a rolling restart", func() {
			for _, n := range s.Nodes {
				s.restart(n)
			}
		}},
		{"a restart of every node", func() { s.restart(s.Nodes...) }},
	}, more...)
	for i, step := range steps {
		s.paidOnce("before "+step.name, saleName(i), s.pay(saleName(i), saleName(i)))
		s.settle()
		step.do()
		for n := range i + 1 {
			s.paidOnce("after "+step.name, saleName(n), s.pay(saleName(n), saleName(n)))
		}
		if r := s.pay(saleName(i), "other"); r.outcome != "rejected" || s.charges("other") > 0 {
			s.t.Fatalf("after %s: other content under a used key got %+v", step.name, r)
		}
	}
	shown := regexp.MustCompile(`idempotency keys +\d+ attempts, .*, horizon 24h0m0s\n`)
	lan.Eventually(s.t, patience, "status shows the keys", func() bool {
		_, output := s.command("status")
		return shown.MatchString(output)
	})
}

func TestAConnectorsKeysOutliveEveryProcess(t *testing.T) {
	s := openShop(t, lan.ClusterOptions{}, atOnce)
	s.keysOutlive(step{"a switchover to a node that has lost its keys", func() {
		s.terminate(s.backup)
		s.must(os.RemoveAll(filepath.Join(s.cfg.StateDir(s.backup.Name), "facts")))
		s.backup.Start()
		s.settle()
		s.Run("switchover")
	}})
	// The newest facts reach the disk in the background, so only older ones are asked for.
	s.crashAndStart(s.Nodes...)
	s.paidOnce("after a crash of both nodes", saleName(0), s.pay(saleName(0), saleName(0)))
}

func TestAnUpstreamsKeysOutliveEveryProcess(t *testing.T) {
	s := openNativeShop(t, lan.ClusterOptions{})
	s.keysOutlive(
		step{"a restart of the upstream", func() { s.restart(s.Upstream) }},
		step{"a crash of the upstream", func() { s.crashAndStart(s.Upstream) }})
}

// slowCashier holds the sale called "slow" until release is called.
func slowCashier(t *testing.T) (_ cashier, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func(sale string) int {
		if sale == "slow" {
			<-released
		}
		return http.StatusOK
	}, release
}

func TestACallOutlastsASwitchover(t *testing.T) { inEachArrangement(t, switchDuringACall) }

func switchDuringACall(t *testing.T, o lan.ClusterOptions) {
	cashier, release := slowCashier(t)
	s := openShop(t, o, cashier)
	slow := s.begin("slow")
	s.Run("switchover")
	retry := s.begin("slow")
	s.paidOnce("while the old primary finishes", "new", s.pay("new", "new"))
	release()
	s.paidOnce("the call", "slow", <-slow)
	s.paidOnce("its retry", "slow", <-retry)
}

func TestALonePrimaryFinishesItsCallsBeforeItStops(t *testing.T) {
	cashier, release := slowCashier(t)
	s := openShop(t, lan.ClusterOptions{}, cashier)
	s.terminate(s.backup)
	slow := s.begin("slow")
	s.primary.Signal(syscall.SIGTERM)
	s.outwait()
	if s.primary.Exited() {
		t.Fatal("the primary stopped with a call under way")
	}
	release()
	s.paidOnce("the call", "slow", <-slow)
	if code := s.primary.Wait(patience); code != 0 {
		t.Fatalf("the primary stopped with code %d", code)
	}
	s.primary.Start()
	s.paidOnce("its retry after the restart", "slow", s.pay("slow", "slow"))
}

func TestAHaltStopsRetries(t *testing.T) { inEachArrangement(t, haltDuringRetries) }

func haltDuringRetries(t *testing.T, o lan.ClusterOptions) {
	var status atomic.Int64
	status.Store(http.StatusServiceUnavailable)
	halted := make(chan struct{})
	o.Settings = map[string]string{"connector.deduplicates": "true"}
	s := openShop(t, o, func(string) int {
		answer := int(status.Load())
		<-halted
		return answer
	})
	sale := s.begin("sale")
	s.Run("settings", "set", "halt", "true")

	s.outwait()
	close(halted)
	time.Sleep(time.Second) // Five retries would fit.
	if n := s.charges("sale"); n != 1 {
		t.Fatalf("the server got %d attempts under a halt", n)
	}
	status.Store(http.StatusOK)
	s.Run("settings", "delete", "halt")
	if r := <-sale; r != paid("sale") || s.charges("sale") != 2 {
		t.Fatalf("after the halt: %+v, and %d attempts", r, s.charges("sale"))
	}
}
