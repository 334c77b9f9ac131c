package faults

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestResumeThroughAQuorumsKills(t *testing.T) {
	underEachAck(t, func(t *testing.T, o lan.ClusterOptions) {
		r, dir := prepare(t, o), t.TempDir()
		in, out, lines := filepath.Join(dir, "in"), filepath.Join(dir, "out"), numberedLines(40_000, 50)
		r.must(os.WriteFile(in, lines, 0o600))
		plain := r.Upstream.Command
		startUpstream := func(state string) {
			r.Upstream.Command = append(plain[:len(plain):len(plain)], "--out", out, "--state", filepath.Join(dir, state))
			r.Upstream.Start()
		}
		startUpstream("journal")
		r.startNodes()
		r.settles()
		ran := func() []byte {
			text, _ := os.ReadFile(out) // It does not exist at first.
			return text
		}
		goesOn := func() {
			t.Helper()
			before := len(ran())
			lan.Eventually(t, patience, "more lines run", func() bool { return len(ran()) > before })
		}
		resume := []string{"publish", in, "--resume", "--name", "desk", "--json"}
		publish := func() *lan.Process { return r.Desk.StartCmd(r.Command(resume...)) }

		r.Run("settings", "set", "rate.desk", "1000") // This keeps the batch from ending between the faults.
		p := publish()
		for _, together := range []bool{false, true} {
			goesOn()
			p.Kill()
			p = publish()
			goesOn()
			old := r.elect(r.primary.Kill)
			if together {
				p.Kill()
				p = publish()
			}
			goesOn()
			old.Start()
			r.settles()

			// The claims of terminals that die meanwhile wait in the backlog.
			r.Upstream.Signal(syscall.SIGTERM)
			r.Upstream.Wait(patience)
			if together {
				p.Kill()
				p = publish()
				r.outwait()
				p.Kill()
				p = publish()
			}
			startUpstream("journal")
			r.settles()
		}
		goesOn()
		r.prints("desk", "names", "list")
		fenced := p
		p = publish()
		if code := fenced.Wait(patience); code == 0 || !strings.Contains(fenced.Stderr(), "later stream") {
			t.Fatalf("the earlier holder exited with %d: %s", code, fenced.Stderr())
		}
		r.Run("settings", "delete", "rate.desk")
		r.summary(p, 0)
		r.summary(publish(), 0)
		r.sameLines("at the upstream", ran(), lines)

		cmd := r.Command("publish", "--resume", "--name", "unfinished")
		cmd.Stdin = strings.NewReader("one\n" + strings.Repeat("x", 2<<20)) // A line that is too long leaves the name taken.
		r.Desk.StartCmd(cmd).Wait(patience)
		r.prints("unfinished", "names", "list")
		r.Run("names", "delete", "--terminal", "unfinished", "--all")
		if list := r.Run("names", "list"); strings.Contains(list, "unfinished") {
			t.Errorf("after the delete, the names are:\n%s", list)
		}

		lines = ran()
		r.Upstream.Kill()
		startUpstream("another")
		r.refused("lost its journal", resume...)
		if !bytes.Equal(ran(), lines) {
			t.Error("lines ran again under a new journal")
		}
	})
}

func TestAnUpstreamsKeysOutliveEveryProcessOfAQuorum(t *testing.T) {
	s := openNativeShop(t, threeNodes(config.AckDisk))
	s.keysOutlive(
		step{"a crash of every node", func() { s.crashAndStart(s.Nodes...) }},
		step{"a crash of the upstream", func() { s.crashAndStart(s.Upstream) }})
}
