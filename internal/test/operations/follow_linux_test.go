package operations

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

func TestTapHidesBodiesUnlessAsked(t *testing.T) {
	s := prepare(t)
	s.Start()
	dataOnly := s.copyOf("data.key")
	plain := s.onDesk(dataOnly, "tap", "--terminal", markup)
	bodies := s.onDesk(s.Config, "tap", "--bodies", "--json")
	control := s.onDesk(s.copyOf("control.key"), "tap")
	for _, tap := range []*lan.Process{plain, bodies, control} {
		tap.Await("listening", patience)
	}
	// A join takes a moment to reach the switch.
	lan.Eventually(t, patience, "both taps see a reply", func() bool {
		s.ends(s.publish("another", "unrelated\n"), 0)
		s.ends(s.publish(markup, "secret\x1b[2J\n"), 0)
		return strings.Contains(plain.Stdout(), "what=replied") && strings.Contains(bodies.Stdout(), `"body":"secret\u001b[2J"`)
	})
	control.Await("what=heartbeat", patience)
	s.contains(plain.Stdout(), `terminal="<script>x=\"$(id)\"</script>"`, "seq=1 bytes=10")
	if seen := plain.Stdout() + control.Stdout(); strings.Contains(seen, "secret") || strings.Contains(seen, "another") {
		t.Errorf("a tap shows too much:\n%s", seen)
	}
	s.ends(s.onDesk(dataOnly, "tap", "--group", "control"), 1, "not a group that this host's keys open")
	if out := s.Cluster.Run("tap", "--all", "--count", "3"); strings.Count(out, "\n") != 3 {
		t.Errorf("--count 3 gave:\n%s", out)
	}
}

func TestTraceFollowsARequest(t *testing.T) {
	s := startLocal(t)
	client, err := terminal.Dial(t.Context(), s.cfg, terminal.Options{Name: markup})
	s.must(err)
	defer client.Close()
	stream, err := client.Open(t.Context())
	s.must(err)
	send := func(keys ...string) {
		for _, key := range keys {
			_, err := stream.SendRequests(t.Context(), terminal.Request{Key: key, Body: []byte("secret")})
			s.must(err)
		}
	}
	says := func(request string, texts ...string) (output string) {
		s.Helper()
		lan.Eventually(t, patience, fmt.Sprintf("the trace of %s says %q", request, texts[0]), func() bool {
			output, _ = s.run("trace", request)
			return strings.Contains(output, texts[0])
		})
		s.contains(output, texts...)
		return output
	}

	send("", "order:1")
	output := says("order:1", ":2 from "+markup+": replied; the terminal has not acknowledged it",
		"received   node", "forwarded  node", "delivered  upstream", "replied    upstream", "queued as confirmed on node")
	id := regexp.MustCompile(`[0-9a-f]{32}`).FindString(output)
	says(id+":1", id+":1 from "+markup+": replied")

	s.must(s.processes["upstream"].Process.Signal(syscall.SIGSTOP))
	s.awaitLocal(func(c report.Cluster) bool { return !c.Upstream.Up }) // A signal takes a moment.
	send("stuck")
	says("stuck", "forwarded, with no outcome yet", "sent on node", "upstream: no answer")
	s.must(s.processes["upstream"].Process.Signal(syscall.SIGCONT))
	says("stuck", ": replied")

	s.set("halt", "true")
	s.awaitLocal(func(c report.Cluster) bool { return c.Settings.Halted })
	send("refused")
	if output := says("refused", ": rejected"); strings.Contains(output, "delivered") || strings.Contains(output, "secret") {
		t.Errorf("it shows too much:\n%s", output)
	}
	go func() {
		for err := error(nil); err == nil; {
			_, err = stream.Recv(t.Context(), make([]terminal.Result, 8))
		}
	}()
	says("order:1", "replied, and the terminal has the outcome")
	for _, request := range []string{"never-sent", id + ":5"} {
		if output, err := s.run("trace", request); err == nil || !strings.Contains(output, "no process that answered remembers") {
			t.Errorf("%s: %v\n%s", request, err, output)
		}
	}
}

func TestTheHookHearsEachRole(t *testing.T) {
	dir := t.TempDir()
	script := `echo "$UNDERSTUDY_PREVIOUS_ROLE>$UNDERSTUDY_ROLE $UNDERSTUDY_EPOCH $UNDERSTUDY_REASON" >>"$0/$UNDERSTUDY_NODE"; env >>"$0/env"`
	s := prepare(t, "hooks.role_change", fmt.Sprintf("['sh', '-c', '%s', '%s']", script, dir))
	s.Start()
	primary, backup := s.Roles()
	s.ends(s.publish(markup, "secret\n"), 0)
	s.Cluster.Run("switchover")
	for m, want := range map[*lan.Member]string{
		primary: "backup>primary 1 no node was primary\nprimary>backup 1 an operator asked for a switchover\nbackup>stopped 2",
		backup:  "backup>primary 2 an operator asked for a switchover\n",
	} {
		if m == primary {
			s.AwaitHealth(report.OK)
			m.Signal(syscall.SIGTERM)
			s.ends(m.Process, 0)
		}
		m.Await(`"role":"primary","output"`, patience)
		s.contains(s.read(filepath.Join(dir, m.Name)), "starting>backup 0 the node started\n"+want)
	}
	if env := s.read(filepath.Join(dir, "env")); strings.Contains(env, "<script>") || strings.Contains(env, "secret") {
		t.Errorf("a terminal's text reached the hook:\n%s", env)
	}
}
