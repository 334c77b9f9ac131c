package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/terminal"
)

const (
	snapshotGapLimit = 50 * time.Millisecond
	// exitPermanent is the status after which systemd does not restart a node.
	exitPermanent = 78
)

// longPatience allows for writing, copying and reading the state.
func longPatience() time.Duration { return time.Duration(sized(1, 5)) * patience }

func prepareService(t *testing.T, o lan.ClusterOptions) *rig {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	o.Service = []string{self, registersArg}
	return prepare(t, o)
}

func startService(t *testing.T, o lan.ClusterOptions) *rig {
	t.Helper()
	r := prepareService(t, o)
	r.startNodes()
	r.settles()
	return r
}

// awaitStatus is Await with the patience for a large state.
func (l *serviceLoad) awaitStatus(what string, ok func(report.Cluster) bool) (s report.Cluster) {
	l.r.t.Helper()
	l.await(what, func() bool {
		time.Sleep(50 * time.Millisecond)
		s = l.r.Status()
		return ok(s)
	})
	return s
}

// grow adds so many bytes to the state, and almost nothing to the log.
func (l *serviceLoad) grow(bytes int) {
	const cellsAtOnce = 512
	for range bytes / ballastBytes / cellsAtOnce {
		l.call(l.client, encodeRequest(verbGrow, 0, cellsAtOnce))
	}
}

// padUntil fills the log with large reads, which makes the nodes take snapshots, until every
// node's status is ok. A snapshot is due within one and a half times the size of the last.
func (l *serviceLoad) padUntil(what string, lastSnapshot int, ok func(report.Member) bool) report.Cluster {
	l.r.t.Helper()
	const least = 64 << 20
	padded := append(encodeRequest(verbRead, 0, 0), make([]byte, 512<<10)...)
	for range max(lastSnapshot, least) * 3 / 2 / len(padded) {
		l.call(l.client, padded)
	}
	return l.awaitStatus(what, func(s report.Cluster) bool {
		return len(s.Nodes) > 0 && !slices.ContainsFunc(s.Nodes, func(n report.Member) bool { return n.Replica() == nil || !ok(n) })
	})
}

func stateBytes() int { return sized(8<<20, 1<<30) }

func hasSnapshot(n report.Member) bool { return n.Replica().SnapshotBytes >= int64(stateBytes()) }

func (l *serviceLoad) recovers() report.Cluster {
	l.r.t.Helper()
	s := l.awaitStatus("health ok", func(s report.Cluster) bool { return s.Health == report.OK })
	l.r.noteRoles(s)
	l.flows()
	return s
}

// restartAll uses kill -9, unless the nodes acknowledge from memory, and may then lose requests.
func (l *serviceLoad) restartAll() {
	l.r.t.Helper()
	signal := syscall.SIGKILL
	if l.r.cfg.Quorum.Ack == config.AckMemory {
		signal = syscall.SIGTERM
	}
	running := slices.DeleteFunc(slices.Clone(l.r.Nodes), (*lan.Member).Exited)
	for _, n := range running {
		n.Signal(signal)
	}
	for _, n := range running {
		n.Wait(patience)
	}
	for _, n := range running {
		n.Start()
	}
	l.recovers()
}

func TestServiceAppliesEachRequestOnceThroughEveryFault(t *testing.T) {
	underEachAck(t, func(t *testing.T, o lan.ClusterOptions) {
		r := startService(t, o)
		l := r.loadService()
		var gaps []time.Duration
		for range sized(3, 100) {
			l.gap()
			old := r.elect(r.primary.Kill)
			gaps = append(gaps, l.gap())
			old.Start()
			l.recovers()
		}
		slices.Sort(gaps)
		r.figure("%d kills", len(gaps))
		r.within("median gap", gaps[len(gaps)/2], diedLimit)

		// The desk still reaches the primary that is cut off.
		r.elect(func() {
			for _, n := range r.Nodes {
				if n != r.primary {
					n.CutTo(r.primary.Host)
					r.primary.CutTo(n.Host)
				}
			}
		})
		l.flows()
		r.LAN.Heal()
		l.recovers()
		l.restartAll()

		l.grow(stateBytes())
		l.padUntil("a snapshot in place of the log's start", 0, func(n report.Member) bool { return hasSnapshot(n) && n.Quorum.LogBytes < 90<<20 })
		l.recovers()
		dead := r.elect(r.primary.Kill)
		r.must(os.RemoveAll(r.cfg.StateDir(dead.Name)))
		l.gap()
		began := time.Now()
		fresh := r.replace(dead, "d")
		n := node(l.recovers(), fresh)
		if n.Counters["snapshots_fetched"] == 0 || !hasSnapshot(n) || n.Quorum.Standing != report.Voter {
			t.Fatalf("the new node has counted %v, and has %+v", n.Counters, n.Replica())
		}
		r.figure("replaced from %s in %v with a gap of %v", humanize.IBytes(uint64(n.Replica().SnapshotBytes)),
			time.Since(began).Round(time.Millisecond), l.gap().Round(time.Millisecond))

		// Every node now starts from its snapshot, and then the new one answers for all.
		l.restartAll()
		for _, n := range r.Nodes {
			if n != fresh && n != dead {
				r.Run("drain", n.Name)
			}
		}
		l.awaitStatus("the new node leads", func(s report.Cluster) bool { return isPrimary(s, fresh) })
		l.flows()
		l.audit()
	})
}

func TestServiceGoesOnWhileItsSnapshotIsTaken(t *testing.T) {
	r := startService(t, threeNodes(config.AckDisk))
	l := r.loadService()
	l.grow(stateBytes())
	l.recovers()
	l.gap()
	r.outwait()
	r.figure("gap before %v", l.gap().Round(100*time.Microsecond))
	began := time.Now()
	s := l.padUntil("every node has a snapshot", 0, hasSnapshot)
	r.figure("three snapshots of %s in %v", humanize.IBytes(uint64(stateBytes())), time.Since(began).Round(time.Millisecond))
	r.within("gap", l.gap(), snapshotGapLimit)
	if *strict { // The next snapshot also deletes a large file, and a long log.
		first := s
		s = l.padUntil("every node has another", stateBytes(), func(n report.Member) bool {
			before := first.Nodes[slices.IndexFunc(first.Nodes, func(m report.Member) bool { return m.Name == n.Name })]
			return n.Replica().SnapshotAt > before.Replica().SnapshotAt
		})
		time.Sleep(3 * time.Second) // The log is dropped a little at each beat.
		r.within("gap while they are replaced", l.gap(), snapshotGapLimit)
	}
	r.figure("epochs passed %d", s.Epoch-r.epoch)
	if *strict && s.Epoch != r.epoch {
		t.Errorf("there was an election: %+v", s.History)
	}
	l.audit()
}

func TestLoneServiceGrowsThoughItsSnapshotIsSpoiled(t *testing.T) {
	for name, spoil := range map[string]func(path string, size int64) error{
		"gone": func(path string, _ int64) error { return os.Remove(path) },
		"blank": func(path string, size int64) error {
			return os.WriteFile(path, make([]byte, size), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := prepareService(t, lan.ClusterOptions{Quorum: 1})
			r.startNodes()
			r.Roles()
			l := r.loadService()
			s := l.padUntil("a snapshot in place of the log's start", 0, func(n report.Member) bool {
				return n.Replica().SnapshotAt > 0 && n.Quorum.LogBytes < 90<<20
			})
			files, err := filepath.Glob(filepath.Join(r.cfg.StateDir(r.A.Name), quorum.SnapshotDir, "*.snapshot"))
			r.must(err)
			r.must(spoil(files[0], s.Nodes[0].Replica().SnapshotBytes))
			r.invite("b")
			r.invite("c")
			l.recovers()
			l.audit()
		})
	}
}

func TestOutvotedNodeStaysOutUntilItIsMended(t *testing.T) {
	r := startService(t, threeNodes(config.AckDisk))
	l := r.loadService()
	odd := r.backup
	third := r.Nodes[slices.IndexFunc(r.Nodes, func(n *lan.Member) bool { return n != odd && n != r.primary })]
	sound := odd.Command
	odd.Command = slices.Insert(slices.Clone(sound), 2, skewedArg)
	odd.Kill()
	odd.Start()
	l.recovers()

	// Of two nodes, neither can tell which is right.
	third.Kill()
	for range 2 {
		l.call(l.client, encodeRequest(verbSwap, skewedKey, 1))
	}
	r.mentions("has had other outcomes than")
	if code, table := r.command("status"); code != 1 || !strings.Contains(table, "differs from "+odd.Name) {
		t.Fatalf("status: exit %d\n%s", code, table)
	}
	l.flows()

	stops := func(reason string) {
		t.Helper()
		if code := odd.Wait(patience); code != exitPermanent || !strings.Contains(odd.Stderr(), reason) {
			t.Fatalf("exit %d, want %d and %q", code, exitPermanent, reason)
		}
	}
	third.Start()
	stops("with which a majority agrees")
	odd.Command = sound
	odd.Start()
	stops("outvoted: when it last ran")

	r.must(os.RemoveAll(filepath.Join(r.cfg.StateDir(odd.Name), quorum.SnapshotDir)))
	odd.Start()
	l.recovers()
	l.audit()
}

func TestCommandsKnowAService(t *testing.T) {
	r := startService(t, threeNodes(config.AckDisk))
	for command, reason := range map[string]string{"node --name a": "run your own program", "upstream": "there is no upstream to run"} {
		r.refused(reason, strings.Fields(command)...)
	}
	stream, _, err := r.dial("desk").Resume(t.Context(), "news")
	r.must(err)
	_, err = stream.SendRequests(t.Context(), terminal.Request{Body: encodeRequest(verbRead, 0, 0), Key: "first"})
	r.must(err)
	_, err = stream.Recv(t.Context(), make([]terminal.Result, 1))
	r.must(err)
	stream.Acknowledge()
	r.summary(r.handOver(r.Desk, []byte("too short\n")), 0)
	r.Await("a dead letter", func(s report.Cluster) bool { return s.Quorum != nil && s.Quorum.DeadLetters == 1 })
	for command, want := range map[string]string{
		"status": "REPLICA", "doctor": "node c", "trace first": "from desk: replied (in a hand-over, accepted), and the terminal has", "names list": "news",
		"backlog list": "FIRST", "dead-letters show 1": "not a request",
	} {
		if _, output := r.command(strings.Fields(command)...); !strings.Contains(output, want) || strings.Contains(output, "invalid") {
			t.Errorf("%s does not say %q:\n%s", command, want, output)
		}
	}
}
