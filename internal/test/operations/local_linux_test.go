package operations

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A local is a cluster on the test's own loopback, where the terminal library and
// a browser can reach it.
type local struct {
	*site
	file      string
	page      string // The arbiter serves it.
	processes map[string]*exec.Cmd
}

var locals atomic.Int32

func startLocal(t *testing.T) *local { return startLocalTo(t, nil) }

// startLocalTo starts no upstream if it is given a server, which returns its URL.
func startLocalTo(t *testing.T, server func() string) *local {
	t.Parallel()
	lan.Require(t)
	dir, port := t.TempDir(), 9000+locals.Add(1)
	address := fmt.Sprint("127.0.0.1:", port)
	s := &local{site: &site{T: t}, file: dir + "/understudy.toml", page: "http://" + address, processes: map[string]*exec.Cmd{}}
	upstream := address
	if server != nil {
		upstream = server()
	}
	s.must(exec.Command(lan.Binary(t), "init", dir, "--network", "lo", "--upstream", upstream).Run())
	var err error
	s.cfg, err = config.Load(s.file)
	s.must(err)
	if server == nil {
		s.start("upstream", "upstream")
	}
	s.start("x", "arbiter", "--name", "x", "--http", address)
	s.start("a", "node", "--name", "a")
	s.start("b", "node", "--name", "b")
	s.awaitLocal(func(c report.Cluster) bool { return c.Health == report.OK })
	return s
}

func (s *local) command(args ...string) *exec.Cmd {
	return exec.CommandContext(s.Context(), lan.Binary(s.T), append(args, "--config", s.file)...)
}

// start runs a command until the test ends.
func (s *local) start(name string, args ...string) {
	cmd := s.command(args...)
	s.must(cmd.Start())
	s.processes[name] = cmd
	s.Cleanup(func() { _ = cmd.Wait() }) // It ends by being killed.
}

func (s *local) run(args ...string) (string, error) {
	output, err := s.command(args...).CombinedOutput()
	return string(output), err
}

func (s *local) set(key, value string) {
	s.Helper()
	if output, err := s.run("settings", "set", key, value); err != nil {
		s.Fatalf("%v: %s", err, output)
	}
}

func (s *local) awaitLocal(ok func(report.Cluster) bool) (status report.Cluster) {
	s.Helper()
	lan.Eventually(s.T, patience, "the status is as awaited", func() bool {
		output, _ := s.run("status", "--json") // The JSON has what its exit code says.
		status = report.Cluster{}
		return json.NewDecoder(strings.NewReader(output)).Decode(&status) == nil && ok(status)
	})
	return status
}
