package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	gateway "github.com/understudy-ha/understudy/node"
	"github.com/understudy-ha/understudy/upstream"
)

func saleLines(from, to int) (lines []byte) {
	for n := from; n < to; n++ {
		lines = fmt.Appendln(lines, saleName(n))
	}
	return lines
}

// chargedOnce checks the sales in [from, to).
func (s *shop) chargedOnce(from, to int) {
	s.t.Helper()
	for n := from; n < to; n++ {
		if charges := s.charges(saleName(n)); charges != 1 {
			s.t.Fatalf("%s was charged %d times", saleName(n), charges)
		}
	}
}

func TestAQuorumsKeysOutliveEveryProcess(t *testing.T) {
	s := openShop(t, lan.ClusterOptions{Quorum: 3}, atOnce)
	s.keysOutlive(step{"a crash of every node", func() { s.crashAndStart(s.Nodes...) }})
	s.Run("doctor")
}

func TestAQuorumsCallsOutlastSIGTERM(t *testing.T) {
	for name, everyNode := range map[string]bool{"of the primary": false, "of every node": true} {
		t.Run(name, func(t *testing.T) {
			cashier, release := slowCashier(t)
			s := openShop(t, lan.ClusterOptions{Quorum: 3}, cashier)
			slow := s.begin("slow")
			var followers []*lan.Member
			if everyNode {
				followers = slices.DeleteFunc(slices.Clone(s.Nodes), func(n *lan.Member) bool { return n == s.primary })
			}
			stepsDown := s.logs(s.primary, "became backup")
			s.terminate(followers...)
			s.primary.Signal(syscall.SIGTERM)
			stepsDown()
			if s.primary.Exited() {
				t.Fatal("the primary stopped with a call under way")
			}
			release()
			if code := s.primary.Wait(patience); code != 0 {
				t.Fatalf("the primary stopped with code %d", code)
			}
			for _, n := range append(followers, s.primary) {
				n.Start()
			}
			s.paidOnce("the call", "slow", <-slow)
			s.paidOnce("its retry", "slow", s.pay("slow", "slow"))
		})
	}
}

func TestAHandOverThatWaitsToRetryOutlastsARestartOfEveryNode(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			s := &shop{rig: prepare(t, lan.ClusterOptions{Quorum: nodes, HTTP: true}), cashier: atOnce, charged: map[string]int{}}
			s.startServer()
			s.startNodes()
			s.Await("the server answers", func(c report.Cluster) bool { return c.Upstream.Up })
			input, feed, err := os.Pipe()
			s.must(err)
			cmd := s.Command("publish", "--until", "accepted", "--json")
			cmd.Stdin = input
			p := s.Desk.StartCmd(cmd)
			s.must(input.Close())
			_, err = feed.Write(saleLines(0, 1))
			s.must(err)
			lan.Eventually(t, patience, "the first sale runs", func() bool { return s.charges(saleName(0)) > 0 })
			time.Sleep(time.Second) // The connector closes its idle connection, which a request could cross.
			s.stopServer()          // The next call begins before a check has noticed.
			_, err = feed.Write(saleLines(1, 5))
			s.must(errors.Join(err, feed.Close()))
			s.summary(p, 0)

			s.terminate(s.Nodes...)
			s.startServer()
			s.startNodes()
			s.keeps(0, 0)
			s.chargedOnce(0, 5)
		})
	}
}

func TestAHarmlessHandOverOutlastsAServerThatDiesUnderIt(t *testing.T) {
	cashier, release := slowCashier(t)
	s := openShop(t, lan.ClusterOptions{Quorum: 3,
		Settings: map[string]string{"connector.retry_for": `"3s"`, "connector.timeout": `"3s"`, "connector.deduplicates": "true"}}, cashier)
	p := s.handOver(s.Desk, []byte("slow\n"))
	lan.Eventually(t, patience, "the call reaches the server", func() bool { return s.charges("slow") > 0 })
	s.stopServer()
	s.summary(p, 0)
	s.someNodeLogs("the connector gave a request up")
	s.keeps(1, 0)
	release()
	s.startServer()
	s.keeps(0, 0)
}

func TestAHandOverOutlastsTheServer(t *testing.T) {
	const retryFor = time.Second
	var declines atomic.Bool
	o := lan.ClusterOptions{Quorum: 3, Settings: map[string]string{"connector.retry_for": `"1s"`, "connector.timeout": `"1s"`}}
	s := openShop(t, o, func(string) int {
		if declines.Load() {
			return http.StatusConflict
		}
		return http.StatusOK
	})
	s.stopServer()
	s.summary(s.handOver(s.Desk, saleLines(0, 20)), 0)
	s.complains("connection refused")
	time.Sleep(2 * retryFor)
	s.Run("switchover")
	s.summary(s.handOver(s.Desk, saleLines(20, 40)), 0)
	s.keeps(40, 0)

	s.Run("settings", "set", "halt", "true")
	s.outwait()
	s.startServer()
	time.Sleep(2 * retryFor)
	s.keeps(40, 0)
	s.Run("settings", "delete", "halt")
	s.keeps(0, 0)
	s.chargedOnce(0, 40)

	declines.Store(true)
	s.summary(s.handOver(s.Desk, []byte("declined\n")), 0)
	s.keeps(0, 1)
	s.prints("409", "dead-letters", "list")
	declines.Store(false)
	s.Run("dead-letters", "retry", "--all")
	s.keeps(0, 0)
	if n := s.charges("declined"); n != 2 {
		t.Errorf("the dead letter reached the server %d times", n)
	}
}

func TestResumeThroughAQuorumsConnector(t *testing.T) {
	const sales = 400
	s := openShop(t, lan.ClusterOptions{Quorum: 3}, atOnce)
	in := filepath.Join(t.TempDir(), "in")
	s.must(os.WriteFile(in, saleLines(0, sales), 0o600))
	publish := func() *lan.Process {
		return s.Desk.StartCmd(s.Command("publish", in, "--resume", "--name", "desk", "--json"))
	}
	reaches := func(n int) {
		lan.Eventually(t, patience, "more lines run", func() bool { return s.charges(saleName(n)) > 0 })
	}
	s.Run("settings", "set", "rate.desk", "100") // This keeps the batch from ending between the faults.
	p := publish()
	reaches(20)
	p.Kill()
	p = publish()
	reaches(140)
	p.Kill()
	s.restart(s.primary)
	s.Run("settings", "delete", "rate.desk")
	s.summary(publish(), 0)
	s.summary(publish(), 0)
	s.chargedOnce(0, sales)
}

// ownConnector makes the test binary a node whose connector appends each body to the file that it names.
const ownConnector = "OWN_CONNECTOR_OUT"

func runOwnConnector(path string) {
	gateway.Main(gateway.Options{Connector: upstream.Blocking(8, func(_ context.Context, d *upstream.Delivery, buf []byte) ([]byte, error) {
		if string(d.Body) == "declined" {
			return nil, upstream.Reject("no funds")
		}
		out, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		defer out.Close()
		_, err = fmt.Fprintf(out, "%s\n", d.Body)
		time.Sleep(5 * time.Millisecond) // This keeps a call under way at each fault.
		return append(buf, d.Body...), err
	})})
}

func TestAQuorumRunsAConnectorOfTheUsersOwn(t *testing.T) {
	const sales = 150
	s := &shop{rig: prepare(t, lan.ClusterOptions{Quorum: 3, HTTP: true}), lines: filepath.Join(t.TempDir(), "lines")}
	s.must(os.WriteFile(s.lines, nil, 0o600))
	s.editConfig(func(text string) string { return strings.ReplaceAll(text, "http://", "switch://") })
	for _, n := range s.Nodes {
		n.Command = append(s.self(ownConnector+"="+s.lines), "--name", n.Name, "--config", s.Config)
	}
	s.Start()
	s.settle()

	s.summary(s.handOver(s.Desk, append([]byte("declined\n"), saleLines(0, sales)...)), 0)
	s.Run("switchover")
	s.settle()
	s.restart(s.primary)
	if letters := s.deadLetters(); len(letters) != 1 || letters[0].Reason != "no funds" {
		t.Fatalf("after planned work, the dead letters are %+v", letters)
	}
	s.summary(s.handOver(s.Desk, saleLines(sales, 2*sales)), 0)
	s.crashAndStart(s.primary)
	s.Await("an empty backlog", func(c report.Cluster) bool { return node(c, s.primary).Up && node(c, s.primary).Quorum.Backlog == 0 })

	// Each of the two streams had at most one call in flight at the crash.
	ran, err := os.ReadFile(s.lines)
	s.must(err)
	unknown, missing := len(s.deadLetters())-1, 0
	for n := range 2 * sales {
		charges := bytes.Count(ran, saleLines(n, n+1))
		if charges > 1 {
			t.Fatalf("%s was charged %d times", saleName(n), charges)
		}
		missing += 1 - charges
	}
	if unknown > 2 || missing > unknown {
		t.Errorf("%d sales are unknown, and %d did not run", unknown, missing)
	}
}

// self returns a command that runs the test binary with a variable set.
func (r *rig) self(variable string) []string {
	path, err := os.Executable()
	r.must(err)
	return []string{"env", variable, path}
}

func (r *rig) editConfig(edit func(string) string) {
	text, err := os.ReadFile(r.Config)
	r.must(err)
	r.must(os.WriteFile(r.Config, []byte(edit(string(text))), 0o600))
}
