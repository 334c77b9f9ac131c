package operations

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestAMemberOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	c := lan.NewCluster(lan.New(t), lan.ClusterOptions{})
	pipe := filepath.Join(t.TempDir(), "log")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	c.A.Command = append([]string{"sh", "-c", `exec "$@" 2>"$0"`, pipe}, c.A.Command...)
	go func() {
		if log, err := os.Open(pipe); err == nil {
			_, _ = io.CopyN(io.Discard, log, 1)
			log.Close()
		}
	}()
	c.Start()
	c.Run("settings", "set", "app.x", "1", "--via", "a")
	c.A.Signal(syscall.SIGTERM)
	if code := c.A.Wait(patience); code != 0 {
		t.Errorf("the node ended with %d", code)
	}
}

// The cluster has a connector, so that a node has both of its journals.
func TestANodeStartsOnAReadOnlyDisk(t *testing.T) {
	t.Parallel()
	lan.Require(t, "unshare", "mount")
	c := lan.NewCluster(lan.New(t), lan.ClusterOptions{HTTP: true})
	for _, m := range []*lan.Member{c.Arbiters[0], c.A, c.B} {
		m.Start()
	}
	c.Await("a primary", func(s report.Cluster) bool { return s.Primary != nil })
	c.Await("all hear each other", func(s report.Cluster) bool { return len(s.Nodes[1].Hears) == 2 })
	c.Arbiters[0].Kill() // The write then needs both nodes' disks.
	c.Run("settings", "set", "app.kept", "on disk", "--via", "b")
	c.A.Kill()
	c.B.Kill()

	const script = `mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"`
	c.B.Command = append([]string{"unshare", "-m", "sh", "-c", script, filepath.Join(filepath.Dir(c.Config), "state")}, c.B.Command...)
	c.B.Start()
	c.B.Await("settings can no longer be stored", patience)
	c.B.Await("idempotency keys can no longer be stored", patience)
	c.Await("the node has listened", func(s report.Cluster) bool { return s.Nodes[1].Role == report.Backup })
	c.Run("promote", "b")
	c.Arbiters[0].Start()
	c.Await("the node is primary, with the setting that only it and a held", func(s report.Cluster) bool {
		b := s.Nodes[1]
		return b.Role == report.Primary && b.Settings != nil && b.Settings.App == 1
	})
}
