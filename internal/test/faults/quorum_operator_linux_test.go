package faults

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func (r *rig) prints(text string, args ...string) {
	r.t.Helper()
	if output := r.Run(args...); !strings.Contains(output, text) {
		r.t.Fatalf("%q does not print %q:\n%s", args, text, output)
	}
}

func TestOperatingAQuorum(t *testing.T) {
	r := start(t, threeNodes(config.AckMemory))
	l := r.load(loadOptions{})
	handsOver := func(why wire.Reason, order func()) *lan.Member {
		t.Helper()
		r.settles()
		said := r.logs(r.primary, why.String())
		defer said()
		return r.elect(order)
	}
	handsOver(wire.ReasonSwitchover, func() { r.Run("switchover") })
	drained := handsOver(wire.ReasonDrained, func() { r.Run("drain", r.primary.Name) })
	r.Run("undrain", drained.Name)
	stopped := handsOver(wire.ReasonShutdown, func() { r.primary.Signal(syscall.SIGTERM) })
	if code := stopped.Wait(patience); code != 0 {
		t.Fatalf("exit %d after SIGTERM", code)
	}
	stopped.Start()
	stopped.Await(`"last_stop":"clean"`, patience)
	r.settles()
	r.within("gap", l.gap(), gapLimit)

	r.prints("backlog", "status")
	r.prints("voter", "member", "list")
	r.prints("as in the file", "doctor")
	r.prints("what=", "tap", "--count", "1")
	r.refused("majority", "promote", "a")
	r.refused("no arbiter", "arbiter", "--name", "x")
	r.refused("with a journal", "publish", "--resume", "--count", "1")
	r.refused("leave --until accepted out", "publish", "--resume", "--until", "accepted", "--count", "1")
	r.refused("not this host's", "node", "--name", "a")
	r.refused("switchover first", "member", "remove", r.primary.Name)
	r.refused("is not a member", "member", "remove", "z")
	r.refused("member already", "member", "add", "a")

	// The desk's file never learns of the new node.
	r.Run("settings", "set", "app.venue", "north")
	r.backup.Kill()
	r.refused("no answer from "+r.backup.Addr.String(), "doctor")
	fresh := r.replace(r.backup, "d")
	r.settles()
	r.prints("node d", "doctor")
	lan.Eventually(t, patience, "the new node has the settings", func() bool {
		_, value := r.command("settings", "get", "app.venue", "--via", fresh.Name)
		return value == "north\n"
	})
	for _, n := range r.Nodes {
		if !n.Exited() && n != fresh {
			r.Run("drain", n.Name)
		}
	}
	r.Await("the new node leads", func(s report.Cluster) bool { return isPrimary(s, fresh) })
	l.flows()
	r.audit()
}

func TestNodeThatLostItsStateHasNoVote(t *testing.T) {
	r := start(t, threeNodes(config.AckDisk))
	l := r.load(loadOptions{})
	wiped := r.A // It founded the quorum, and must not found another.
	wiped.Kill()
	r.must(os.RemoveAll(r.cfg.StateDir(wiped.Name)))
	wiped.Start()
	r.reports("node a has lost its state: use `member remove`, then `member add`")
	r.Run("member", "remove", wiped.Name)
	r.reports("a quorum of two survives no failure: use `member add`")
	r.Run("member", "add", wiped.Name)
	r.settles()

	// A node that is removed cannot come back with the state that it had.
	back := r.backup
	r.Run("member", "remove", back.Name)
	r.Run("member", "add", back.Name)
	r.reports("node %s has the state of a member that was removed: stop it, and empty its state directory before it joins again", back.Name)
	back.Kill()
	r.must(os.RemoveAll(r.cfg.StateDir(back.Name)))
	back.Start()
	r.settles()
	r.B.Kill()
	l.flows()
	r.audit()
}

func TestPairRefusesWhatNeedsAQuorum(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{})
	r.refused("needs a quorum", "publish", "--until", "accepted", "--count", "1")
	r.refused("only a quorum has", "dead-letters", "list")
	r.refused("only a quorum's", "member", "list")
	r.refused("only a quorum's", "member", "remove", "a")
}
