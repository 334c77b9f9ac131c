package node_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/web"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/test/inproc"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/node"
)

// A start is one attempt to run a member of any kind.
type start struct {
	ctx     context.Context
	cfg     *config.Config
	name    string
	metrics prometheus.Registerer
}

// run fails the test if the member says that it is ready, or has a role.
func (s *start) run(t *testing.T) error {
	ready := func() { t.Error("a member that did not start was ready") }
	if s.name == "x" {
		return arbiter.Run(s.ctx, s.cfg, arbiter.Options{Name: s.name, Metrics: s.metrics, Ready: ready})
	}
	return node.Run(s.ctx, s.cfg, node.Options{Name: s.name, Metrics: s.metrics, Ready: ready,
		OnRole: func(c node.RoleChange) { t.Errorf("a node that did not start became %s", c.Role) }})
}

func (s *start) write(t *testing.T, name string) {
	path := filepath.Join(s.cfg.StateDir(s.name), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("junk"), 0o600)); err != nil {
		t.Fatal(err)
	}
}

type fullRegistry struct{ prometheus.Registerer }

func (fullRegistry) Register(prometheus.Collector) error { return errors.New("no room") }

// obstacles each make a start fail, with an error that has the text.
var obstacles = []struct {
	name, text string
	quorumOnly bool
	place      func(*testing.T, *start)
}{
	{"no key", "keys.control", false, func(_ *testing.T, s *start) { s.cfg.Keys.Control += ".missing" }},
	{"no directory for the settings", "set state in", false, func(t *testing.T, s *start) { s.write(t, "settings") }},
	{"damaged settings", "cannot read the settings", false, func(t *testing.T, s *start) { s.write(t, "settings/manifest") }},
	{"no directory for the log", "set state in", true, func(t *testing.T, s *start) { s.write(t, "log") }},
	{"a damaged log", "member remove", true, func(t *testing.T, s *start) { s.write(t, "log/manifest") }},
	{"metrics refused", "no room", false, func(_ *testing.T, s *start) { s.metrics = fullRegistry{} }},
	{"state in use", "running already", false, func(t *testing.T, s *start) {
		dir := must(journal.OpenDir(s.cfg.StateDir(s.name), "settings"))
		t.Cleanup(func() { dir.Close() })
	}},
	{"HTTP port in use", "--http", false, func(t *testing.T, s *start) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { listener.Close() })
		s.ctx = daemon.AsProgram(s.ctx, daemon.Program{HTTP: web.Options{Address: listener.Addr().String()}})
	}},
}

func TestAFailedStartLeavesNothingBehind(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // A finalizer would close what was leaked.
	for _, member := range []struct {
		kind, name string
		config     func(testing.TB) *config.Config
	}{{"pair", "a", inproc.Config}, {"quorum", "a", inproc.QuorumConfig}, {"arbiter", "x", inproc.Config}} {
		for _, o := range obstacles {
			if o.quorumOnly && member.kind != "quorum" {
				continue
			}
			t.Run(member.kind+"/"+o.name, func(t *testing.T) {
				defer runtime.GC()
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				s := &start{ctx: ctx, cfg: member.config(t), name: member.name}
				o.place(t, s)
				descriptors, goroutines := len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine()
				// A lock or a port that the first start kept would change the second's error.
				for range 2 {
					if err := s.run(t); err == nil || !strings.Contains(err.Error(), o.text) {
						t.Fatalf("got %v, want an error with %q", err, o.text)
					}
				}
				lan.Eventually(t, 10*time.Second, "all that the starts opened is closed", func() bool {
					return len(must(os.ReadDir("/proc/self/fd"))) <= descriptors && runtime.NumGoroutine() <= goroutines
				})
			})
		}
	}
}
