package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/upstream"
)

// fussyConfig makes the test binary an upstream, whose arguments are the words that it minds.
const (
	fussyConfig = "FUSSY_UPSTREAM_CONFIG"
	fussyState  = "FUSSY_UPSTREAM_STATE"
)

// runFussyUpstream prints each body that it runs, with an exclamation mark if it is flagged.
func runFussyUpstream(path string) error {
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	handler := upstream.Blocking(1, func(_ context.Context, d *upstream.Delivery, _ []byte) ([]byte, error) {
		word, _, _ := strings.Cut(string(d.Body), " ")
		switch {
		case !slices.Contains(os.Args[1:], word):
		case word == "reject":
			return nil, upstream.Reject("card expired\n\x1b[2J")
		case word == "fail":
			return nil, errors.New("the ledger is away")
		case word == "panic":
			panic("a bug")
		case word == "crash":
			os.Exit(3)
		}
		if d.Redelivered {
			word += "!"
		}
		fmt.Println(word)
		return nil, nil
	})
	return upstream.Run(context.Background(), cfg, upstream.Options{Handler: handler, State: os.Getenv(fussyState)})
}

// startFussyUpstream gives it a journal, unless state is empty.
func (r *rig) startFussyUpstream(state string, minds ...string) *lan.Process {
	self, err := os.Executable()
	r.must(err)
	cmd := exec.Command(self, minds...)
	cmd.Env = append(os.Environ(), fussyConfig+"="+r.Config, fussyState+"="+state)
	return r.Upstream.StartCmd(cmd)
}

func (r *rig) deadLetters() (letters []report.DeadLetter) {
	r.t.Helper()
	r.must(json.Unmarshal([]byte(r.Run("dead-letters", "list", "--json")), &letters))
	return letters
}

// keeps waits until the primary has so many requests in its backlog, and so many dead letters.
func (r *rig) keeps(backlog, letters int) {
	r.t.Helper()
	r.Await(fmt.Sprintf("a backlog of %d, and %d dead letters", backlog, letters), func(s report.Cluster) bool {
		return slices.ContainsFunc(s.Nodes, func(n report.Member) bool {
			return n.Role == report.Primary && n.Quorum.Backlog == backlog && n.Quorum.DeadLetters == letters
		})
	})
}

// mentions waits until status lists a problem that has the text, and returns that problem.
func (r *rig) mentions(text string) string {
	r.t.Helper()
	has := func(problem string) bool { return strings.Contains(problem, text) }
	problems := r.complains(text).Problems
	return problems[slices.IndexFunc(problems, has)]
}

// someNodeLogs waits until a node's present process has logged the text.
func (r *rig) someNodeLogs(text string) {
	r.t.Helper()
	lan.Eventually(r.t, patience, "a node logs "+text, func() bool {
		return slices.ContainsFunc(r.Nodes, func(n *lan.Member) bool { return strings.Contains(n.Stderr(), text) })
	})
}

func (r *rig) killNodes() {
	for _, n := range r.Nodes {
		n.Kill()
	}
}

func (r *rig) hasPrinted(p *lan.Process, want string) {
	r.t.Helper()
	lan.Eventually(r.t, patience, "the upstream prints "+want, func() bool { return len(p.Stdout()) >= len(want) })
	if got := p.Stdout(); got != want {
		r.t.Fatalf("the upstream ran %q; want %q", got, want)
	}
}

func TestFailedHandOversAreKept(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	fussy := r.startFussyUpstream("", "reject", "fail", "panic")
	large := "fail " + strings.Repeat("x", 200_000) // It takes several replies to show.
	r.summary(r.handOver(r.Desk, []byte("one\nreject me\n"+large+"\npanic\ntwo\n"+strings.Repeat("reject\n", 300))), 0)
	r.keeps(0, 303)
	r.hasPrinted(fussy, "one\ntwo\n")
	r.someNodeLogs(`"event":"dead_letter"`)

	r.killNodes()
	r.startNodes()
	letters := r.deadLetters()
	if len(letters) != 303 || letters[0].Failure != report.Rejected || letters[0].MayHaveRun || !letters[1].MayHaveRun ||
		letters[1].Reason != "the ledger is away" || !strings.Contains(letters[2].Reason, "panic") {
		t.Fatalf("%d dead letters, beginning with %+v", len(letters), letters[:min(3, len(letters))])
	}
	r.prints(`"card expired\n\x1b[2J"`, "dead-letters", "list")
	r.prints("reject me", "dead-letters", "show", "1")
	if body := r.Run("dead-letters", "show", "2", "--body"); body != large {
		t.Fatalf("a body of %d bytes came back as %d", len(large), len(body))
	}
	r.refused("no dead letter 999", "dead-letters", "discard", "1", "999")
	r.refused("not a dead letter's number", "dead-letters", "retry", "first")
	r.refused("1 is kept: rejected", "dead-letters", "retry", "1")

	fussy.Kill()
	mended := r.startFussyUpstream("")
	r.prints("1 ran\n2 ran\n", "dead-letters", "retry", "2", "1")
	r.hasPrinted(mended, "reject!\nfail!\n")
	r.prints("discarded 301", "dead-letters", "discard", "--all")
	r.keeps(0, 0)
}

func TestFullDeadLettersLoseNothing(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	r.startFussyUpstream("", "reject")
	r.summary(r.handOver(r.Desk, []byte(strings.Repeat("reject\n", 10_050))), 0)
	r.mentions("is at its share of the dead letters")
	r.keeps(306, 9744)
	r.prints(string(report.HeldByDeadLetters), "backlog", "list")
	r.Run("publish", "--count", "1")
	r.prints("discarded 9744", "dead-letters", "discard", "--all")
	r.keeps(0, 306)
	if first := r.deadLetters()[0]; first.Number != 9745 || first.Request.Seq != 9745 {
		t.Fatalf("the first that waited is %+v", first)
	}
}

func TestRequestThatCrashesTheUpstreamIsSetAside(t *testing.T) {
	if !*strict {
		t.Parallel()
	}
	t.Run("no journal", func(t *testing.T) { setAsideACrasher(t, "") })
	t.Run("journal", func(t *testing.T) { setAsideACrasher(t, t.TempDir()) })
}

func setAsideACrasher(t *testing.T, state string) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	r.summary(r.handOver(r.Desk, []byte("one\ntwo\ncrash it\nthree\n")), 0)
	r.summary(r.handOver(r.Desk, []byte("other\n")), 0)
	var backlog []report.BacklogEntry
	lan.Eventually(t, patience, "one request is singled out", func() bool {
		r.startFussyUpstream(state, "crash").Wait(patience)
		r.must(json.Unmarshal([]byte(r.Run("backlog", "list", "--json")), &backlog))
		return len(backlog) == 1 && backlog[0].Crashes >= 3
	})
	culprit := backlog[0].First.String()
	r.mentions(culprit)
	r.prints("crash it", "backlog", "show", culprit)
	r.refused("names no request", "backlog", "set-aside", "3")
	r.prints("dead letter 1", "backlog", "set-aside", culprit)

	r.killNodes()
	r.startNodes()
	last := r.startFussyUpstream(state, "crash")
	r.keeps(0, 1)
	if ran := last.Stdout(); last.Exited() || !strings.Contains(ran, "three") {
		t.Fatalf("the upstream ran %q; exited: %v", ran, last.Exited())
	}
	r.prints("set aside, may have run", "dead-letters", "list")
}

func TestHaltStopsTheBacklog(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	r.summary(r.handOver(r.Desk, []byte("one\ntwo\n")), 0)
	waiting := r.Desk.StartCmd(r.Command("publish", "--count", "1", "--timeout", "0"))
	r.keeps(3, 0)
	r.Run("settings", "set", "halt", "true")
	r.mentions("halted")
	fussy := r.startFussyUpstream("")
	if code := waiting.Wait(patience); code != 1 || !strings.Contains(waiting.Stderr(), "traffic is halted") {
		t.Fatalf("the terminal that waited: exit %d\n%s", code, waiting.Stderr())
	}
	r.outwait()
	r.hasPrinted(fussy, "")
	r.prints(string(report.HeldBySettings), "backlog", "list")
	r.Run("settings", "delete", "halt")
	r.hasPrinted(fussy, "one\ntwo\n")
}

func TestRestoredQuorumHoldsItsOldBacklog(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	r.summary(r.handOver(r.Desk, []byte("old\n")), 0)
	r.killNodes()
	state, backup := filepath.Dir(r.cfg.StateDir("a")), t.TempDir()
	r.must(os.CopyFS(backup, os.DirFS(state)))
	r.startNodes()
	fussy := r.startFussyUpstream("")
	r.hasPrinted(fussy, "old\n")
	r.keeps(0, 0)

	r.killNodes()
	r.must(os.RemoveAll(state))
	r.must(os.CopyFS(state, os.DirFS(backup)))
	r.startNodes()
	r.mentions("restored from a backup")
	r.someNodeLogs(`"event":"lost_state"`)
	r.summary(r.handOver(r.Desk, []byte("new\n")), 0)
	r.hasPrinted(fussy, "old\nnew\n")
	r.prints("restored from a backup", "accept")
	r.hasPrinted(fussy, "old\nnew\nold!\n")
	r.settles()
}

func TestEmptyNodesDoNotFoundASecondQuorum(t *testing.T) {
	r := start(t, threeNodes(config.AckDisk))
	r.Run("publish", "--count", "1")
	r.killNodes()
	r.must(os.RemoveAll(filepath.Dir(r.cfg.StateDir("a"))))
	for _, n := range r.Nodes {
		n.Start()
	}
	for _, n := range r.Nodes {
		r.mentions("node " + n.Name + " has an empty state directory, but the upstream has served quorum")
	}
	r.outwait()
	if s := r.Status(); s.Epoch != 0 {
		t.Fatalf("a quorum was founded: %+v", s)
	}
	r.Run("accept")
	r.settles()
	r.Run("publish", "--count", "1")
}

// Nobody else remembers the quorum here, since no upstream has run yet.
func TestMovingToSystemdDoesNotStrandTheBacklog(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	r.summary(r.handOver(r.Desk, []byte("old\n")), 0)
	r.killNodes()
	byHand, service := filepath.Dir(r.cfg.StateDir("a")), filepath.Join(filepath.Dir(r.Config), "service")
	for _, n := range r.Nodes {
		n.Command = append([]string{"env", "STATE_DIRECTORY=" + service}, n.Command...)
		n.Start()
	}
	r.mentions("left its log in " + filepath.Join(byHand, "a"))
	r.outwait()
	if s := r.Status(); s.Epoch != 0 {
		t.Fatalf("a quorum was founded: %+v", s)
	}

	r.killNodes()
	r.must(os.RemoveAll(service))
	r.must(os.Rename(byHand, service))
	r.startNodes()
	r.hasPrinted(r.startFussyUpstream(""), "old\n")
	r.settles()
}
