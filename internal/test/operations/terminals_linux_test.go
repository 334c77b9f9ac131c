package operations

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// A desk is a host that holds the configuration and one issued key.
type desk struct {
	*site
	host       *lan.Host
	name, file string
}

func (s *site) newDesk(name string) *desk {
	d := &desk{s, s.LAN.Host(name), name, s.copyOf()}
	d.issue()
	return d
}

func (d *desk) key() string { return filepath.Join(filepath.Dir(d.file), "terminal.key") }

func (d *desk) issue() { d.Cluster.Run("keys", "issue", d.name, "--out", d.key()) }

func (d *desk) start(in io.Reader, args ...string) *lan.Process {
	cmd := d.Command(args...)
	cmd.Args[slices.Index(cmd.Args, d.Config)], cmd.Stdin = d.file, in
	return d.host.StartCmd(cmd)
}

func (d *desk) publishes(line string, code int, texts ...string) {
	d.Helper()
	d.ends(d.start(strings.NewReader(line+"\n"), "publish"), code, texts...)
}

// keepPublishing starts a terminal that stays. Say sends a line and awaits its reply.
func (d *desk) keepPublishing() (p *lan.Process, say func(string)) {
	lines, feed, err := os.Pipe()
	d.must(err)
	d.Cleanup(func() { _, _ = lines.Close(), feed.Close() })
	p = d.start(lines, "publish")
	return p, func(line string) {
		d.Helper()
		_, err := feed.WriteString(line + "\n")
		d.must(err)
		lan.Eventually(d.T, patience, "the reply to "+line, func() bool { return strings.Contains(p.Stdout(), line) })
	}
}

func TestATerminalIsOnlyItselfAndReadsOnlyItsOwn(t *testing.T) {
	s := prepare(t)
	s.Start()
	a, b := s.newDesk("desk-a"), s.newDesk("desk-b")
	own, all := b.start(nil, "tap", "--bodies", "--all"), s.onDesk(s.Config, "tap", "--bodies", "--group", "response")
	own.Await("listening", patience)
	all.Await("listening", patience)
	_, sayA := a.keepPublishing()
	_, sayB := b.keepPublishing()
	shows := func(tap *lan.Process, say func(string), body string) {
		n := 0
		lan.Eventually(t, patience, "the tap shows the reply to "+body, func() bool {
			n++
			say(body + strings.Repeat("!", n))
			return slices.ContainsFunc(strings.Split(tap.Stdout(), "\n"), func(line string) bool {
				return strings.Contains(line, "group=response") && strings.Contains(line, body)
			})
		})
	}
	shows(all, sayA, "order-of-a")
	shows(own, sayB, "order-of-b")
	if seen := own.Stdout(); strings.Contains(seen, "order-of-a") || strings.Contains(seen, "desk-a") || !strings.Contains(seen, "terminal=desk-b") {
		t.Errorf("desk-b's tap shows:\n%.3000s", seen)
	}

	s.ends(b.start(nil, "publish", "--name", "desk-a"), 1, `issued for "desk-b"`)
	s.ends(b.start(nil, "doctor", "--querier-wait", "1ms"), 0, "for desk-b", "node a", "node b")
	s.ends(b.start(nil, "keys", "list"), 0, "terminal desk-b")
	s.contains(s.Cluster.Run("status"), "issued from", "desk-a, desk-b")
	s.must(os.WriteFile(b.key(), []byte(strings.Replace(s.read(b.key()), "desk-b", "desk-a", 1)), 0o600))
	b.publishes("as-a", 1, "cannot reach a primary")
}

func TestRevocationEndsAKeyForGood(t *testing.T) {
	for name, quorum := range map[string]int{"pair": 0, "quorum": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, quorum)
			s.Start()
			a, b := s.newDesk("desk-a"), s.newDesk("desk-b")
			running, say := a.keepPublishing()
			say("before")
			s.Cluster.Run("keys", "revoke", "desk-a")
			s.ends(running, 1, "revoked")
			s.ends(a.start(nil, "doctor", "--querier-wait", "1ms"), 1, "it has been revoked")
			s.Cluster.Run("switchover")
			a.publishes("at the other node", 1, "revoked")

			for _, m := range s.Members() {
				m.Kill()
			}
			s.Start()
			a.publishes("after a restart", 1, "revoked")
			b.publishes("another desk", 0, "another desk")
			s.ends(s.publish("desk-a", "with the data key\n"), 0, "with the data key")

			old := s.read(a.key())
			a.issue()
			a.publishes("a new key", 0, "a new key")
			s.Cluster.Run("keys", "revoke", "desk-a")
			a.publishes("revoked again", 1, "revoked")
			s.must(os.WriteFile(a.key(), []byte(old), 0o600))
			a.publishes("the first key", 1, "revoked")
		})
	}
}

func TestIssuedKeysFollowARotationByBeingIssuedAgain(t *testing.T) {
	s := prepare(t)
	s.Start()
	a, idle := s.newDesk("desk-a"), s.newDesk("desk-b")
	_, say := a.keepPublishing()
	say("one key")
	stands := func(what string, ok func(report.Rotation) bool) {
		s.Helper()
		s.Await(what, func(c report.Cluster) bool { return len(c.Rotations) == 1 && ok(c.Rotations[0]) })
		say(what)
	}
	s.Cluster.Run("keys", "add", "data")
	stands("use is safe", func(r report.Rotation) bool { return r.Next == "use" })
	s.Cluster.Run("keys", "use", "data")
	stands("only the terminal is left", func(r report.Rotation) bool {
		return len(r.SendingOld) == 0 && slices.Equal(r.ToReissue, []string{"terminal desk-a"}) && r.Next == ""
	})
	s.ends(s.onDesk(s.Config, "keys", "retire", "data"), 1, "desk-a", "--force")
	a.issue()
	stands("retire is safe", func(r report.Rotation) bool { return r.Next == "retire" })
	s.Cluster.Run("keys", "retire", "data")
	s.Await("the rotation is over", func(c report.Cluster) bool { return len(c.Rotations) == 0 })
	say("the new key alone")
	idle.publishes("an old key", 1, "issue it again")
}
