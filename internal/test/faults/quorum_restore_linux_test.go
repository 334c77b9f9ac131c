package faults

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

// backUp returns the path of a new backup of a node.
func (r *rig) backUp(n *lan.Member) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "backup")
	r.prints("in the clear", "backup", path, "--name", n.Name)
	return path
}

func (r *rig) wipe(nodes ...*lan.Member) {
	for _, n := range nodes {
		n.Kill()
		r.must(os.RemoveAll(r.cfg.StateDir(n.Name)))
	}
}

func (r *rig) restore(path string, n *lan.Member) {
	r.t.Helper()
	r.wipe(n)
	r.Run("restore", path, "--name", n.Name)
	n.Start()
}

// recoverFrom loses every node but one.
func (r *rig) recoverFrom(survivor *lan.Member) {
	r.t.Helper()
	for _, n := range r.Nodes {
		if n != survivor {
			r.wipe(n)
		}
	}
	r.Await("no primary", func(s report.Cluster) bool { return s.Primary == nil })
	r.Run("member", "recover", survivor.Name)
	for _, n := range r.Nodes {
		if n != survivor {
			n.Start()
		}
	}
}

func (r *rig) stopsBecause(n *lan.Member, why string) {
	r.t.Helper()
	if code := n.Wait(patience); code == 0 || !strings.Contains(n.Stderr(), why) {
		r.t.Fatalf("%s stopped with code %d; want it to say %q\n%s", n.Name, code, why, n.Stderr())
	}
}

func TestRestoreOnOtherHostsHoldsTheOldBacklog(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{Quorum: 3})
	r.startNodes()
	r.summary(r.handOver(r.Desk, []byte("one\ntwo\n")), 0)
	r.Run("settings", "set", "app.colour", "green")
	path := r.backUp(r.B)
	r.refused("is not empty", "restore", path, "--name", "a")
	upstream := r.startFussyUpstream(t.TempDir())
	r.hasPrinted(upstream, "one\ntwo\n")
	r.keeps(0, 0)

	// Only a's host is used again. The old b keeps its state and its file.
	oldB, oldFile := r.B, filepath.Join(filepath.Dir(r.Config), "old.toml")
	text, err := os.ReadFile(r.Config)
	r.must(err)
	r.must(os.WriteFile(oldFile, text, 0o600))
	r.killNodes()
	for i, name := range []string{"d", "e"} {
		old, fresh := r.Nodes[1+i], r.AddNode(name)
		r.editConfig(strings.NewReplacer(`name = "`+old.Name+`"`, `name = "`+name+`"`, `"`+old.Addr.String(), `"`+fresh.Addr.String()).Replace)
	}
	r.Nodes = append(r.Nodes[:1], r.Nodes[3:]...)
	r.restore(path, r.A)
	r.mentions("from a backup")
	r.prints("green", "settings", "get", "app.colour")
	r.summary(r.handOver(r.Desk, []byte("new\n")), 0)
	r.hasPrinted(upstream, "one\ntwo\nnew\n")

	oldB.Command = append(oldB.Command, "--config", oldFile)
	oldB.Start()
	r.mentions(oldB.Addr.String() + ":7420 still runs the quorum that this one replaced")
	oldB.Kill()
	r.Nodes[1].Start()
	r.Nodes[2].Start()
	r.keeps(2, 0)
	r.prints("accepted", "accept")
	r.hasPrinted(upstream, "one\ntwo\nnew\none!\ntwo!\n")
	r.settles()
	r.elect(r.primary.Kill)
}

func TestABackupWarnsOfWhatItMayLack(t *testing.T) {
	r := start(t, lan.ClusterOptions{Quorum: 3})
	old, path := r.backup, r.backUp(r.primary)
	warns := func(why string) {
		t.Helper()
		run := r.Desk.StartCmd(r.Command("backup", filepath.Join(t.TempDir(), "backup"), "--name", old.Name))
		if code := run.Wait(patience); code != 0 || !strings.Contains(run.Stderr(), why) {
			t.Fatalf("backup exited with code %d; want a warning with %q\n%s", code, why, run.Stderr())
		}
	}
	r.killNodes()
	warns("no primary answered")
	r.restore(path, r.primary)
	r.Await("a primary", func(s report.Cluster) bool { return s.Primary != nil })
	warns("is not that of quorum")
}

func TestRestoreBesideAnotherQuorum(t *testing.T) {
	r := start(t, lan.ClusterOptions{Quorum: 3})
	path, mistaken := r.backUp(r.primary), r.backup
	r.restore(path, mistaken)
	r.stopsBecause(mistaken, "runs on a log of its own")
	r.noSwap()

	// It cannot know of the others while it is cut off, so it serves until it hears them.
	r.LAN.Partition(mistaken.Host)
	mistaken.Start()
	mistaken.Await(`"primary"`, patience)
	r.LAN.Heal()
	r.stopsBecause(mistaken, "has been replaced by another")
	r.Run("publish", "--until", "accepted", r.Config) // The old quorum goes on, and any file has lines.

	// Old nodes that come back stop, and stay out even if they would be a majority.
	r.killNodes()
	r.restore(path, r.A)
	r.Roles()
	for _, n := range r.Nodes[1:] {
		n.Start()
		r.stopsBecause(n, "has been replaced by another")
	}
	r.A.Kill()
	r.B.Start()
	r.stopsBecause(r.B, "has been replaced by another")
}

func TestAConnectorRepeatsNothingAfterALoss(t *testing.T) {
	t.Run("restore", func(t *testing.T) {
		s := openShop(t, lan.ClusterOptions{Quorum: 3}, atOnce)
		s.paidOnce("before the backup", "early", s.pay("early", "early"))
		s.stopServer()
		s.complains("connection refused")
		s.summary(s.handOver(s.Desk, saleLines(0, 5)), 0)
		path := s.backUp(s.backup)
		s.startServer()
		s.keeps(0, 0)
		s.paidOnce("after the backup", "late", s.pay("late", "late"))

		s.wipe(s.Nodes...)
		s.restore(path, s.B)
		s.A.Start()
		s.Nodes[2].Start()
		s.holdsKeysAndNames("late")
		s.keeps(0, 5)
		s.chargedOnce(0, 5)
	})
	t.Run("recover", func(t *testing.T) {
		s := openShop(t, lan.ClusterOptions{Quorum: 3}, atOnce)
		s.paidOnce("before the loss", "early", s.pay("early", "early"))
		s.recoverFrom(s.primary)
		s.holdsKeysAndNames("early")
	})
}

// holdsKeysAndNames checks that only what could be a repeat waits for the operator, and then accepts the loss.
func (s *shop) holdsKeysAndNames(paidSale string) {
	s.t.Helper()
	s.mentions("idempotency keys are refused")
	if r := s.pay(paidSale, paidSale); r.outcome != "rejected" || !strings.Contains(r.body, "understudy accept") || s.charges(paidSale) != 1 {
		s.t.Fatalf("a retry got %+v, and the sale was charged %d times", r, s.charges(paidSale))
	}
	in := filepath.Join(s.t.TempDir(), "in")
	s.must(os.WriteFile(in, []byte("plain\n"), 0o600))
	s.refused("understudy accept", "publish", in, "--resume")
	s.Run("publish", in)

	s.prints("accepted", "accept")
	s.settle()
	s.elect(s.primary.Kill)
	s.paidOnce("after accept", "early", s.pay("early", "early"))
	s.paidOnce("after accept", "new", s.pay("new", "new"))
	s.Run("publish", in, "--resume")
}

func TestAServiceIsRestoredAndRecoveredWithoutAWord(t *testing.T) {
	r := startService(t, lan.ClusterOptions{Quorum: 3})
	l := r.loadService()
	count := func() uint64 { return l.call(r.dial("auditor"), encodeRequest(verbCount, 0, 0)) }
	l.grow(stateBytes())

	// The node writes its first snapshot, and drops the start of its log, under the backups' feet.
	path, padded := filepath.Join(t.TempDir(), "backup"), make(chan struct{})
	go func() {
		defer close(padded)
		for range 200 {
			l.call(l.client, append(encodeRequest(verbRead, 0, 0), make([]byte, 512<<10)...))
		}
	}()
	var before uint64
	for done := false; !done; {
		select {
		case <-padded:
			done = true
			l.awaitStatus("the log is compacted", func(s report.Cluster) bool {
				n := node(s, r.primary)
				return n.Replica() != nil && hasSnapshot(n) && n.Quorum.LogBytes < 64<<20
			})
		default:
		}
		before = count()
		r.Run("backup", path, "--name", r.primary.Name)
	}
	after := count()
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the backup: %v, %v", info, err)
	}
	l.flows()
	r.recovers()
	l.stopping.Store(true)
	l.running.Wait()

	r.wipe(r.Nodes...)
	r.restore(path, r.B)
	lan.Eventually(t, patience, "the ticker loses its stream", func() bool { return l.failure.Load() != nil })
	if err := *l.failure.Load(); !errors.Is(err, terminal.ErrStreamLost) {
		t.Fatalf("an old terminal got: %v", err)
	}
	restored := count()
	if restored <= before || restored > after {
		t.Fatalf("request %d follows a backup from between %d and %d", restored, before, after)
	}
	r.A.Start()
	r.Nodes[2].Start()
	if n := node(r.settles(), r.A); n.Counters["snapshots_fetched"] == 0 {
		t.Errorf("a has joined without a snapshot: %+v", n.Replica())
	}

	r.recoverFrom(r.A)
	r.settles()
	r.elect(r.primary.Kill)
	if got := count(); got != restored+1 {
		t.Errorf("after a recovery, request %d follows %d", got, restored)
	}
}
