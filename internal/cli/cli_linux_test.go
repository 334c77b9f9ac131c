package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/cli/publish"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	asProgram = "UNDERSTUDY_TEST_AS_PROGRAM"
	patience  = 30 * time.Second
)

// The test binary doubles as the program, which saves building it.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main(os.Args[1:]))
	}
	lan.Main(m)
}

// A site is one host, with a configuration and a temporary directory of its own.
type site struct {
	*testing.T
	host     *lan.Host
	dir, tmp string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, host: lan.New(t).Host("h"), dir: t.TempDir(), tmp: t.TempDir()}
	s.want(0, "Wrote", "init", s.dir, "--network", "lo", "--upstream", "127.0.0.1:7400")
	return s
}

func (s *site) feed(input string, args ...string) *lan.Process {
	self, err := os.Executable()
	if err != nil {
		s.Fatal(err)
	}
	cmd := exec.Command(self, args...)
	cmd.Env = []string{asProgram + "=1", "UNDERSTUDY_CONFIG=" + s.dir + "/understudy.toml", "TMPDIR=" + s.tmp}
	cmd.Stdin = strings.NewReader(input)
	return s.host.StartCmd(cmd)
}

func (s *site) start(args ...string) *lan.Process { return s.feed("", args...) }

// want runs a command, and checks its exit code and that it prints text.
func (s *site) want(code int, text string, args ...string) {
	s.Helper()
	s.finish(s.start(args...), code, text)
}

func (s *site) finish(p *lan.Process, code int, text string) {
	s.Helper()
	if got := p.Wait(patience); got != code || !strings.Contains(p.Stdout()+p.Stderr(), text) {
		s.Fatalf("exit code %d, want %d and %q:\n%.2000s%.2000s", got, code, text, p.Stdout(), p.Stderr())
	}
}

func (s *site) awaitStatus(health report.Health, code int) (status report.Cluster) {
	s.Helper()
	lan.Eventually(s, patience, "health "+string(health), func() bool {
		p := s.start("status", "--json")
		return p.Wait(patience) == code && json.Unmarshal([]byte(p.Stdout()), &status) == nil && status.Health == health
	})
	return status
}

func (s *site) startCluster(upstreamArgs ...string) map[string]*lan.Process {
	members := map[string]*lan.Process{
		"upstream": s.start(append([]string{"upstream"}, upstreamArgs...)...),
		"x":        s.start("arbiter", "--name", "x"),
		"a":        s.start("node", "--name", "a"),
		"b":        s.start("node", "--name", "b"),
	}
	s.awaitStatus(report.OK, 0)
	return members
}

func TestMistakesAreNamed(t *testing.T) {
	s := newSite(t)
	for line, text := range map[string]string{
		"publsh":                           "publish",
		"keys ad":                          `"ad"`,
		"keys use":                         "starts with `understudy keys add`",
		"node":                             `"name"`,
		"drain":                            "drain NAME",
		"promote c":                        `["a" "b"]`,
		"publish --count 1 --size 1048577": "1 MiB",
		"publish --window 0":               "--window",
		"publish --count 1 file":           "not both",
		"publish /nowhere":                 "no such file",
		"publish --until sent":             "replied or accepted",
		"member add d":                     "NAME=HOST",
		"member add D=10.0.0.4":            "a-z",
		"member ad":                        `"ad"`,
		"init . --network lo --upstream 127.0.0.1:1 --quorum a=10.0.0.1,b=10.0.0.2": "three or five",
		"init . --network lo":                                    "--upstream is required",
		"init . --upstream 127.0.0.1:1":                          "--network is required",
		"init . --service --network lo":                          "--quorum",
		"init . --service --upstream 127.0.0.1:1":                "none of the others",
		"upstream --out /nowhere/out":                            "--out",
		"init " + s.dir + " --network lo --upstream 127.0.0.1:1": "overwritten",
	} {
		s.want(1, text, strings.Fields(line)...)
	}
	s.want(78, `["a" "b"]`, "node", "--name", "x")
	s.want(78, `"a"`, "arbiter", "--name", "a")
	s.want(3, "--config", "status", "--config", "/nowhere")
}

func TestNoCluster(t *testing.T) {
	s := newSite(t)
	status, publish := s.start("status"), s.feed("a\n", "publish")
	s.finish(status, 3, "answer")
	s.finish(publish, 1, "primary")
}

func TestPublish(t *testing.T) {
	s := newSite(t)
	out := filepath.Join(s.dir, "out")
	members := s.startCluster("--out", out)
	var input strings.Builder
	for i := range 20000 {
		fmt.Fprintln(&input, i)
	}
	input.WriteString("\n" + strings.Repeat("x", 1<<20) + "\nlast\n")
	p := s.feed(input.String()+strings.Repeat("y", 1<<20+1)+"\nnever\n", "publish")
	s.finish(p, 1, "line 20004")
	if received, err := os.ReadFile(out); err != nil || string(received) != input.String() || p.Stdout() != input.String() {
		t.Errorf("of %d bytes, the upstream wrote %d (%v) and publish printed %d, or they differ", input.Len(), len(received), err, len(p.Stdout()))
	}

	p = s.start("publish", "--count", "3000", "--streams", "5", "--window", "8", "--json")
	s.finish(p, 0, "max_gap_ms")
	var summary publish.Summary
	if err := json.Unmarshal([]byte(p.Stdout()), &summary); err != nil || summary.Replied != 3000 || summary.P50 == 0 {
		t.Errorf("summary %s: %v", p.Stdout(), err)
	}

	p = s.start("publish", "--count", "100000", "--rate", "100", "--timeout", "2s")
	p.Await("1\n", patience)
	members["upstream"].Kill()
	s.finish(p, 1, "gave up after 2s")
}

func TestUnwrittenBodyIsNotReplied(t *testing.T) {
	s := newSite(t)
	members := s.startCluster("--out", "/dev/full")
	s.finish(s.feed("a\n", "publish", "--timeout", "2s"), 1, "1 unknown")
	s.finish(members["upstream"], 1, "no space left")
}

func TestOutputStartsOnALineOfItsOwn(t *testing.T) {
	s, out := newSite(t), t.TempDir()+"/out"
	if err := os.WriteFile(out, []byte("hal"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.startCluster("--out", out)
	s.finish(s.feed("whole\n", "publish"), 0, "whole")
	if got, err := os.ReadFile(out); string(got) != "hal\nwhole\n" {
		t.Errorf("the output is %q, %v", got, err)
	}
}

func TestOperating(t *testing.T) {
	s := newSite(t)
	members := s.startCluster()
	s.want(0, "CONFIRMED", "status")
	s.want(0, " is primary", "switchover")
	primary := *s.awaitStatus(report.OK, 0).Primary
	backup := map[string]string{"a": "b", "b": "a"}[primary]

	s.want(0, "drained", "drain", backup)
	s.want(1, "drained", "switchover")
	s.want(0, "no longer drained", "undrain", backup)

	members["x"].Kill()
	s.awaitStatus(report.Degraded, 1)
	members[primary].Kill()
	s.awaitStatus(report.Down, 2)
	s.want(0, backup+" is primary", "promote", backup)
	s.finish(s.feed("hello\n", "publish"), 0, "hello\n")

	watch := s.start("status", "--watch", "--json")
	watch.Await("}\n{", patience)
	watch.Signal(syscall.SIGINT)
	s.finish(watch, 1, "degraded")
}

// The primary started first, so an arbiter would prefer it but for its death.
// The timeout here is two seconds, and publish gives up sooner.
func TestDeathOfTheFirstNodeNeedsNoTimeout(t *testing.T) {
	s := newSite(t)
	file := s.dir + "/understudy.toml"
	text, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, []byte(strings.Replace(string(text), "[failover]", "[failover]\nprimary_misses = 200", 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	members := s.startCluster()
	primary := *s.awaitStatus(report.OK, 0).Primary
	p := s.start("publish", "--count", "1000", "--rate", "1000", "--timeout", "1500ms")
	p.Await("0100\n", patience)
	members[primary].Kill()
	s.finish(p, 0, "1000\n")
}

func TestDemo(t *testing.T) {
	for _, name := range []string{"to the end", "interrupted", "quorum"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := s.start("demo", "--quorum="+strconv.FormatBool(name == "quorum"))
			if name == "interrupted" {
				p.Await("Publishing", patience)
				p.Signal(syscall.SIGINT)
				s.finish(p, 1, "interrupt")
			} else {
				s.finish(p, 0, "lost 0, duplicated 0, reordered 0")
			}
			if left, err := os.ReadDir(s.tmp); err != nil || len(left) > 0 {
				t.Errorf("left behind: %v, %v", left, err)
			}
			children := regexp.MustCompile(`pid (\d+)`).FindAllStringSubmatch(p.Stdout(), -1)
			if len(children) < 4 {
				t.Errorf("it names %d processes", len(children))
			}
			for _, child := range children {
				if pid, _ := strconv.Atoi(child[1]); syscall.Kill(pid, 0) == nil {
					t.Errorf("process %d still runs", pid)
				}
			}
		})
	}
}
