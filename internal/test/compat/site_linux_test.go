package compat

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

// programEnv makes the test binary run one of the manual's programs instead.
const programEnv = "UNDERSTUDY_COMPAT_PROGRAM"

func TestMain(m *testing.M) {
	if name := os.Getenv(programEnv); name != "" {
		programs[name]()
		return
	}
	lan.MainWithBinary(m)
}

// A site is a cluster's directory, and the processes that run from it on lo.
type site struct {
	*testing.T
	ctx context.Context
	dir string
}

func newSite(t *testing.T) *site {
	lan.Require(t, "tar")
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &site{t, ctx, t.TempDir()}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path() string { return filepath.Join(s.dir, "understudy.toml") }

func (s *site) config() *config.Config {
	s.Helper()
	cfg, err := config.Load(s.path())
	s.check(err)
	return cfg
}

func (s *site) command(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, path, args...)
	cmd.Env = append(os.Environ(), "UNDERSTUDY_CONFIG="+s.path())
	cmd.Stderr = new(bytes.Buffer)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (s *site) understudy(args ...string) *exec.Cmd { return s.command(lan.Binary(s), args...) }

func (s *site) program(name string, args ...string) *exec.Cmd {
	cmd := s.command("/proc/self/exe", args...)
	cmd.Env = append(cmd.Env, programEnv+"="+name)
	return cmd
}

// output runs a command, which must succeed, and returns what it prints.
func (s *site) output(cmd *exec.Cmd) string {
	s.Helper()
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%v: %v\n%s%s", cmd, err, out, cmd.Stderr)
	}
	return string(out)
}

// expect runs a command and compares what it prints.
func (s *site) expect(cmd *exec.Cmd, want string) {
	s.Helper()
	if got := s.output(cmd); got != want {
		s.Errorf("%v prints %q, want %q", cmd, got, want)
	}
}

// start runs a service until stop is called or the test ends.
func (s *site) start(cmd *exec.Cmd) (stop func()) {
	s.Helper()
	s.check(cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
	}
	s.Cleanup(func() {
		stop()
		if s.Failed() {
			s.Logf("%v\n%s", cmd, cmd.Stderr)
		}
	})
	return stop
}

// startMembers runs the file's members. The nodes are the named program, or the
// stock binary if the name is empty. It returns how to stop them all.
func (s *site) startMembers(nodeProgram string) (stop func()) {
	cfg := s.config()
	var stops []func()
	for _, a := range cfg.Arbiters {
		stops = append(stops, s.start(s.understudy("arbiter", "--name", a.Name, "--http", "off")))
	}
	for _, n := range cfg.Nodes {
		cmd := s.understudy("node", "--name", n.Name, "--http", "off")
		if nodeProgram != "" {
			cmd = s.program(nodeProgram, cmd.Args[2:]...)
		}
		stops = append(stops, s.start(cmd))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (s *site) awaitHealth() {
	s.Helper()
	lan.Eventually(s, 30*time.Second, "status exits 0", func() bool { return s.understudy("status").Run() == nil })
}

func (s *site) dial(name string) *terminal.Client {
	s.Helper()
	client, err := terminal.Dial(s.ctx, s.config(), terminal.Options{Name: name})
	s.check(err)
	s.Cleanup(func() { client.Close() })
	return client
}
