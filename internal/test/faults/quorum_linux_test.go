package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/publish"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// diedLimit bounds the median gap when the kernel reports the primary's death.
	diedLimit     = 25 * time.Millisecond
	electionLimit = 300 * time.Millisecond
	memoryLimit   = 256_000_000
)

func threeNodes(ack config.Ack) lan.ClusterOptions {
	return lan.ClusterOptions{Quorum: 3, Settings: map[string]string{"quorum.ack": fmt.Sprintf("%q", ack)}}
}

func underEachAck(t *testing.T, test func(*testing.T, lan.ClusterOptions)) {
	t.Helper()
	if !*strict {
		t.Parallel()
	}
	for _, ack := range []config.Ack{config.AckDisk, config.AckMemory} {
		t.Run(string(ack), func(t *testing.T) { test(t, threeNodes(ack)) })
	}
}

// sized picks a test's size.
func sized(usual, full int) int {
	if *strict {
		return full
	}
	return usual
}

// elect causes a fault, waits for another primary, and returns the old one.
func (r *rig) elect(fault func()) (old *lan.Member) {
	r.t.Helper()
	old = r.primary
	fault()
	r.noteRoles(r.Await("another primary", func(s report.Cluster) bool {
		return s.Primary != nil && *s.Primary != old.Name && s.Epoch > r.epoch
	}))
	return old
}

// electedBecause checks the reason that the primary gives for its role.
func (r *rig) electedBecause(why wire.Reason) {
	r.t.Helper()
	r.Await("a primary because "+why.String(), func(s report.Cluster) bool {
		return len(s.History) > 0 && s.History[len(s.History)-1].Epoch == r.epoch && s.History[len(s.History)-1].Reason == why.String()
	})
}

// settles waits for full health, under whichever primary.
func (r *rig) settles() report.Cluster {
	r.t.Helper()
	s := r.AwaitHealth(report.OK)
	r.noteRoles(s)
	return s
}

// handOver starts `publish --until accepted` on the given lines.
func (r *rig) handOver(host *lan.Host, lines []byte, flags ...string) *lan.Process {
	cmd := r.Command(append([]string{"publish", "--until", "accepted", "--json"}, flags...)...)
	cmd.Stdin = bytes.NewReader(lines)
	return host.StartCmd(cmd)
}

func (r *rig) summary(p *lan.Process, wantCode int) (s publish.Summary) {
	r.t.Helper()
	if code := p.Wait(patience); code != wantCode {
		r.t.Fatalf("publish: exit %d, want %d\n%s", code, wantCode, p.Stderr())
	}
	r.must(json.Unmarshal([]byte(p.Stdout()), &s))
	return s
}

func numberedLines(count, size int) []byte {
	return (&load{loadOptions: loadOptions{size: size}}).appendLines(nil, 0, count)
}

// drains waits until the backlog is empty, and checks that the upstream ran just these lines.
func (r *rig) drains(lines []byte) {
	r.t.Helper()
	count := bytes.Count(lines, []byte("\n"))
	lan.Eventually(r.t, patience, "the upstream gets the backlog", func() bool { return r.ran.count() >= count })
	r.noteRoles(r.Await("an empty backlog", func(s report.Cluster) bool {
		return s.Health == report.OK && !slices.ContainsFunc(s.Nodes, func(n report.Member) bool { return n.Quorum.Backlog > 0 })
	}))
	r.sameLines("at the upstream", r.ran.bytes(), lines)
	r.figure("%d requests once and in order", count)
}

func (r *rig) startNodes() {
	for _, n := range r.Nodes {
		n.Start()
	}
	r.Roles()
}

func TestQuorumLosesPrimariesInARow(t *testing.T) {
	underEachAck(t, func(t *testing.T, o lan.ClusterOptions) {
		r := start(t, o)
		l := r.load(loadOptions{batch: 40})
		r.load(loadOptions{streams: 8})
		var gaps []time.Duration
		for range sized(3, 40) {
			old := r.elect(func() {
				r.primary.Kill()
				l.flows()
			})
			r.electedBecause(wire.ReasonDied)
			old.Start()
			r.settles()
			gaps = append(gaps, l.gap())
		}
		slices.Sort(gaps)
		r.figure("%d kills", len(gaps))
		r.within("median gap", gaps[len(gaps)/2], diedLimit)
		r.within("longest gap", gaps[len(gaps)-1], electionLimit)
		r.audit()
		if n := r.LAN.Dropped(); n > 0 {
			t.Errorf("%d packets were multicast", n)
		}
	})
}

func TestPrimaryInAMinorityAcceptsNothing(t *testing.T) {
	r := start(t, lan.ClusterOptions{Quorum: 5})
	l := r.load(loadOptions{})

	// A terminal on the minority's side has a stream open, and can reach no other primary.
	till, first := r.LAN.Host("till"), []byte("before the cut\n")
	stdin, input, err := os.Pipe()
	r.must(err)
	cmd := r.Command("publish", "--until", "accepted", "--json", "--timeout", "2s")
	cmd.Stdin = stdin
	stranded := till.StartCmd(cmd)
	r.must(stdin.Close())
	_, err = input.Write(first)
	r.must(err)
	lan.Eventually(t, patience, "the first line runs", func() bool { return bytes.Contains(r.ran.bytes(), first) })

	r.settles()
	stepsDown := r.logs(r.primary, wire.ReasonMinority.String())
	old := r.elect(func() {
		// The next lines come while it still believes that it leads.
		r.LAN.Partition(r.primary.Host, r.backup.Host, till)
		_, err = input.WriteString(strings.Repeat("after the cut\n", 100))
		r.must(err)
	})
	r.must(input.Close())
	stepsDown()
	if s := r.summary(stranded, 1); s.Sent != 101 || s.Replied != 1 {
		t.Fatalf("%+v; want only the first of 101 accepted", s)
	}
	l.flows()

	r.LAN.Heal()
	r.LAN.DropMulticast()
	applied := node(r.recovers(), r.primary).Quorum.Applied
	r.sameRoles(r.Await("the old primary follows", func(s report.Cluster) bool {
		n := node(s, old)
		return n.Role == report.Backup && n.Epoch == r.epoch && n.Quorum.Applied >= applied
	}))
	l.finish()
	lan.Eventually(t, patience, "the upstream's output is read", func() bool { return r.ran.count() > int(l.fed.Load()) })
	r.sameLines("at the upstream", bytes.Replace(r.ran.bytes(), first, nil, 1), l.input())
}

func TestBacklogOutlivesItsSenderAndEveryNode(t *testing.T) {
	r := prepare(t, threeNodes(config.AckDisk))
	r.startNodes()
	// At full size the backlog is larger than the memory that a node may use.
	count := sized(200_000, 1_000_000)
	lines := numberedLines(count, 300)
	if s := r.summary(r.handOver(r.Desk, lines), 0); s.Replied != uint64(count) {
		t.Fatalf("%+v; want %d accepted", s, count)
	}
	peak := 0
	killAll := func() {
		for _, n := range r.Nodes {
			peak = max(peak, n.PeakMemory())
			n.Signal(syscall.SIGKILL)
		}
		for _, n := range r.Nodes {
			n.Kill()
		}
	}
	killAll()
	r.startNodes()
	r.startUpstream()
	r.drains(lines)
	if !slices.ContainsFunc(r.settles().Nodes, func(n report.Member) bool { return n.Counters["log_pages_read"] > 0 }) {
		t.Error("the backlog was not read from the disk")
	}
	killAll()
	if peak > memoryLimit {
		t.Errorf("a node used %d bytes of memory", peak)
	}
	r.figure("peak memory %d MB", peak/1_000_000)
}

func TestFullBacklogPushesBack(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{Quorum: 3, Settings: map[string]string{"quorum.backlog_bytes": `"4MiB"`}})
	r.startNodes()
	lines := numberedLines(12_000, 1000)
	p := r.handOver(r.Desk, lines, "--timeout", "0")
	r.mentions("is at its share of the backlog")
	r.outwait()
	for _, n := range r.Status().Nodes {
		if n.Up && n.Quorum.BacklogBytes > r.cfg.Quorum.BacklogBytes+1<<20 {
			t.Fatalf("a backlog of %d bytes", n.Quorum.BacklogBytes)
		}
	}
	if p.Exited() {
		t.Fatalf("publish did not wait: %s", p.Stdout())
	}
	r.startUpstream()
	r.summary(p, 0)
	r.drains(lines)
}

// replace removes a dead node and starts a new one. Only the new host's file names it.
func (r *rig) replace(dead *lan.Member, name string) *lan.Member {
	r.t.Helper()
	r.Run("member", "remove", dead.Name)
	return r.invite(name)
}

// invite adds a node and starts it.
func (r *rig) invite(name string) *lan.Member {
	r.t.Helper()
	fresh := r.AddNode(name)
	_, table, _ := strings.Cut(r.Run("member", "add", name+"="+fresh.Addr.String()), "\n")
	text, err := os.ReadFile(r.Config)
	r.must(err)
	file := filepath.Join(filepath.Dir(r.Config), name+".toml")
	r.must(os.WriteFile(file, append(text, table...), 0o600))
	fresh.Command = append(fresh.Command, "--config", file)
	fresh.Start()
	return fresh
}

func TestEmptyMemberCatchesUpUnderLoad(t *testing.T) {
	r := start(t, threeNodes(config.AckDisk))
	past := r.load(loadOptions{size: 1000, lines: sized(30_000, 100_000)})
	past.flood.Store(true)
	past.reaches(past.lines)
	l := r.load(loadOptions{batch: 40})

	r.noteRoles(r.Await("the start of the log is dropped", func(s report.Cluster) bool {
		return s.Health == report.OK && !slices.ContainsFunc(s.Nodes, func(n report.Member) bool { return n.Quorum.LogBytes > past.lines*past.size/2 })
	}))
	r.backup.Kill()
	fresh := r.replace(r.backup, "d")
	s := r.settles()
	if n := node(s, fresh); len(s.Nodes) != 3 || n.Counters["snapshots_restored"] == 0 || n.Quorum.Standing != report.Voter {
		t.Fatalf("of %d nodes, the new one is %+v", len(s.Nodes), n)
	}
	r.within("gap", l.gap(), electionLimit)

	// With one more of the founders gone, nothing is accepted without the new node.
	r.Nodes[slices.IndexFunc(r.Nodes, func(n *lan.Member) bool { return !n.Exited() })].Kill()
	l.flows()
	r.audit()
}

func TestQuorumBehindAFirewallGoesByHeartbeats(t *testing.T) {
	const port = 7430
	r := prepare(t, threeNodes(config.AckDisk))
	text, err := os.ReadFile(r.Config)
	r.must(err)
	r.must(os.WriteFile(r.Config, bytes.ReplaceAll(text, []byte("\n[[node]]\n"), fmt.Appendf(nil, "\n[[node]]\nwatch_port = %d\n", port)), 0o600))
	for _, n := range r.Nodes {
		n.DropPort(port)
	}
	r.startMembers()
	r.settles()
	l := r.load(loadOptions{})
	r.elect(r.primary.Kill)
	r.electedBecause(wire.ReasonSilent)
	l.flows()
	r.audit()
}
