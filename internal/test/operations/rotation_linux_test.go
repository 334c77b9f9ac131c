package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

func TestRotationAndRestartsLoseNothing(t *testing.T) {
	s := prepare(t)
	out := filepath.Join(t.TempDir(), "out")
	s.Upstream.Command = append(s.Upstream.Command, "--out", out, "--state", t.TempDir())
	// Node b and the terminal have files of their own, which each step reaches late.
	late := s.copyOf("data.key", "control.key")
	s.B.Command[slices.Index(s.B.Command, s.Config)] = late
	s.Start()
	before := s.read(s.cfg.Keys.Data) + s.read(s.cfg.Keys.Control)

	lines, feed, err := os.Pipe()
	s.must(err)
	defer lines.Close()
	cmd := s.Command("publish", "--name", "desk-7")
	cmd.Args[slices.Index(cmd.Args, s.Config)], cmd.Stdin = late, lines
	load := s.Desk.StartCmd(cmd)
	var sent strings.Builder
	go func() {
		defer feed.Close()
		for n := 0; !load.Exited() && t.Context().Err() == nil; time.Sleep(2 * time.Millisecond) {
			if _, err := os.Stat(out + ".enough"); err == nil {
				return
			}
			from := sent.Len()
			for range 20 {
				n++
				fmt.Fprintf(&sent, "secret-body-%d\n", n)
			}
			_, _ = feed.WriteString(sent.String()[from:]) // The audit shows a failure.
		}
	}()
	flows := func() {
		s.Helper()
		had := len(load.Stdout())
		s.Await("replies come", func(report.Cluster) bool { return len(load.Stdout()) > had })
	}
	spread := func() {
		s.copyTo(filepath.Dir(late), "data.key", "control.key")
		s.B.Signal(syscall.SIGHUP)
	}
	stands := func(what string, ok func(data, control report.Rotation) bool) {
		s.Helper()
		s.Await(what, func(c report.Cluster) bool { return len(c.Rotations) == 2 && ok(c.Rotations[0], c.Rotations[1]) })
		flows()
	}
	stragglers := []string{"node b", "terminal desk-7"}

	s.Cluster.Run("keys", "add")
	stands("only the stragglers lack the key", func(data, control report.Rotation) bool {
		return slices.Equal(data.LackingNew, stragglers) && slices.Equal(control.LackingNew, stragglers[:1]) && data.Next+control.Next == ""
	})
	spread()
	stands("use is safe", func(data, control report.Rotation) bool { return data.Next == "use" && control.Next == "use" })
	s.Cluster.Run("keys", "use")
	stands("only the stragglers send with the old key", func(data, control report.Rotation) bool {
		return slices.Equal(data.SendingOld, stragglers) && slices.Equal(control.SendingOld, stragglers[:1]) && data.Next+control.Next == ""
	})
	s.contains(s.Cluster.Run("status"), "send with the old key  node b, terminal desk-7\n")
	spread()
	stands("retire is safe", func(data, control report.Rotation) bool { return data.Next == "retire" && control.Next == "retire" })
	s.Cluster.Run("keys", "retire")
	spread()
	status := s.Await("the rotation is over", func(c report.Cluster) bool { return c.Health == report.OK && len(c.Rotations) == 0 })
	if status.Epoch != 1 || status.Upstream.Version == "" || status.Nodes[0].Version == "" || len(status.Terminals) != 1 {
		t.Fatalf("want no swap, and every release: %+v", status)
	}

	var logs string
	primary, backup := s.RolesIn(status)
	for _, m := range append(s.Arbiters, backup, primary, s.Upstream) {
		flows()
		ended := m.Process
		s.restart(m)
		logs += ended.Stderr() + m.Stderr()
	}
	flows()
	s.must(os.WriteFile(out+".enough", nil, 0o600))
	if code := load.Wait(patience); code != 0 || load.Stdout() != sent.String() || s.read(out) != sent.String() {
		t.Fatalf("exit %d; sent %d bytes, ran %d, replied %d\n%s", code, sent.Len(), len(s.read(out)), len(load.Stdout()), load.Stderr())
	}

	s.contains(logs, "reloaded the keys")
	secrets := []string{"secret-body", "unknown_key"}
	for i, word := range strings.Split(before+s.read(s.cfg.Keys.Data)+s.read(s.cfg.Keys.Control), `"`) {
		if i%2 == 1 {
			secrets = append(secrets, word)
		}
	}
	for _, secret := range secrets {
		if strings.Contains(logs+load.Stderr(), secret) {
			t.Errorf("a log has %q", secret)
		}
	}
}
