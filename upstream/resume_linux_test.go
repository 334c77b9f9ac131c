package upstream_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// resume publishes text with --resume, from a file or through a pipe, and requires
// the exit code, a part of the messages, and exactly what it delivers.
func (b *bench) resume(text string, piped bool, code int, says, delivers string) {
	b.t.Helper()
	before, cmd := b.size(), b.Command("publish", "--resume")
	if piped {
		cmd.Stdin = strings.NewReader(text)
	} else {
		cmd.Args = append(cmd.Args, b.file(text))
	}
	run := b.Desk.StartCmd(cmd)
	got := run.Wait(time.Minute)
	out, err := os.ReadFile(b.out)
	if !errors.Is(err, os.ErrNotExist) {
		check(b.t, err)
	}
	if got != code || !strings.Contains(run.Stderr(), says) || string(out[before:]) != delivers {
		b.t.Fatalf("publishing %.40q exited with %d and delivered %.40q; want %d, %.40q and a word on %q: %s",
			text, got, out[before:], code, delivers, says, run.Stderr())
	}
}

func (b *bench) file(text string) string {
	name := filepath.Join(b.t.TempDir(), "batch")
	check(b.t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func TestAFinishedBatchIsKnownAndOtherInputIsNew(t *testing.T) {
	b := newBench(t, t.TempDir())
	for _, piped := range []bool{false, true} {
		header, long := fmt.Sprintln("id,amount,", piped), strings.Repeat("0,1\n", 100_000)
		monday, tuesday := header+long+"1,10\n", header+long+"2,20\n3,30\n"
		b.resume(monday, piped, 0, "", monday)
		b.resume(strings.ReplaceAll(monday, "\n", "\r\n"), piped, 0, "after line 100002", "")
		b.resume(tuesday, piped, 0, "", tuesday)
		b.stop(syscall.SIGKILL)
		b.start()
		b.resume(monday, piped, 0, "", "")
		b.resume(tuesday+"4,40\n", piped, 0, "", "4,40\n")
		b.stop(syscall.SIGTERM)
		b.start()
		b.resume(tuesday+"4,40\n5,50", piped, 0, "", "5,50\n")
		b.resume(header+"6,60\n", piped, 0, "", header+"6,60\n")
	}
}

func TestAnUnfinishedBatchRefusesChangedInput(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.resume("one\n", false, 0, "", "one\n")
	// A line that is too long stops the run, partway through what was appended.
	b.resume("one\ntwo\n"+strings.Repeat("x", 1<<21)+"\n", false, 1, "line 3", "two\n")
	for _, changed := range []string{"uno\ntwo\nthree\n", "one\ndos\nthree\n", "one\n", "other\n"} {
		b.resume(changed, false, 1, "has delivered 2 lines", "")
	}
	b.resume("one\ntwo\nthree\n", true, 0, "after line 2", "three\n")

	// Whoever corrects a rejected line must not send the others again.
	b.resume("four\n", false, 0, "", "four\n")
	b.Run("settings", "set", "halt", "true")
	b.resume("four\nfive\n", false, 1, "halted", "")
	b.Run("settings", "delete", "halt")
	b.resume("four\ncinco\n", false, 1, "unfinished", "")
}

func TestALostJournalStopsNamesUntilItIsAccepted(t *testing.T) {
	const batch = "one\ntwo\n"
	b := newBench(t, t.TempDir())
	b.resume(batch, false, 0, "", batch)
	refused := func() {
		t.Helper()
		b.resume(batch, false, 1, "lost its journal", "")
		if reply := b.Run("publish", b.file("plain\n")); reply != "plain\n" {
			t.Fatalf("a request with no name got %q", reply)
		}
		status := b.Desk.StartCmd(b.Command("status"))
		if code := status.Wait(time.Minute); code == 0 || !strings.Contains(status.Stdout(), "lost its journal") {
			t.Fatalf("status exited with %d: %s", code, status.Stdout())
		}
		lan.Eventually(t, time.Minute, "a word in the upstream's log", func() bool { return strings.Contains(b.upstream.Stderr(), "lost its journal") })
	}
	restartWith := func(state string) {
		b.stop(syscall.SIGKILL)
		b.state = state
		b.start()
	}
	first := b.state
	restartWith(t.TempDir())
	refused()
	restartWith(first)
	b.resume(batch, false, 0, "", "")

	// The members remember through their own restarts, and an upstream with no journal is no better.
	b.stop(syscall.SIGKILL)
	b.restartMembers()
	b.state = ""
	b.start()
	refused()
	restartWith(t.TempDir())
	refused()
	if said := b.Run("accept"); !strings.Contains(said, "accepted: the upstream has lost its journal") {
		t.Fatalf("accept said %q", said)
	}
	b.resume(batch, false, 0, "", batch)
	restartWith(first) // It lacks what has run since.
	refused()
}

func TestALonePrimaryServesOnlyAJournalThatIsStored(t *testing.T) {
	b := &bench{Cluster: lan.StartCluster(t, lan.ClusterOptions{}), t: t, state: t.TempDir(), out: filepath.Join(t.TempDir(), "out")}
	_, backup := b.Roles()
	arbiter := b.Arbiters[0]
	arbiter.Kill()
	backup.Kill()
	b.Upstream.Kill()
	b.start()
	waiting := b.Desk.StartCmd(b.Command("publish", b.file("one\n"), "--resume"))
	b.Await("a word on the new journal", func(c report.Cluster) bool {
		return c.Upstream.Journal != nil && c.Upstream.Journal.State == report.JournalUnrecorded
	})
	if b.size() > 0 {
		t.Fatal("a name was served from a journal that the members could forget")
	}
	backup.Start()
	if code := waiting.Wait(time.Minute); code != 0 {
		t.Fatalf("with a majority, publish exited with %d: %s", code, waiting.Stderr())
	}

	backup.Kill()
	b.stop(syscall.SIGKILL)
	b.start()
	b.resume("one\ntwo\n", false, 0, "", "two\n")
}

func (b *bench) restartMembers() {
	members := slices.Concat(b.Nodes, b.Arbiters)
	for _, m := range members {
		m.Kill()
	}
	for _, m := range members {
		m.Start()
	}
}

func TestAJournalFromABackupStopsNamesUntilItIsAccepted(t *testing.T) {
	const monday, tuesday = "one\ntwo\n", "three\n"
	b := newBench(t, t.TempDir())
	b.resume(monday, false, 0, "", monday)
	b.stop(syscall.SIGTERM)
	moved, backup := t.TempDir(), t.TempDir()
	check(t, errors.Join(os.CopyFS(moved, os.DirFS(b.state)), os.CopyFS(backup, os.DirFS(b.state))))
	b.state = moved // A copy that lacks nothing is as good as the journal.
	b.start()
	b.resume(tuesday, false, 0, "", tuesday)
	b.AwaitHealth(report.OK)

	b.stop(syscall.SIGKILL)
	b.state = backup
	b.start()
	b.resume(tuesday, false, 1, "lost its journal", "")
	lan.Eventually(t, time.Minute, "the members store the loss", func() bool {
		return strings.Contains(b.Run("settings", "list"), report.LostEndSuffix)
	})
	b.restartMembers()
	b.resume(tuesday, false, 1, "lost its journal", "")
	if said := b.Run("accept"); !strings.Contains(said, "restored from a backup") {
		t.Fatalf("accept said %q", said)
	}
	b.resume(monday, false, 0, "", "")
	b.resume(tuesday, false, 0, "", tuesday)
	b.stop(syscall.SIGKILL)
	b.start()
	b.resume(tuesday, false, 0, "", "")
}
