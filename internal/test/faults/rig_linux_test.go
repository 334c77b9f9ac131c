package faults

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

var strict = flag.Bool("strict", false, "use the default beat, run the long forms, and assert the time limits")

const (
	gapLimit  = 150 * time.Millisecond
	swapLimit = 500 * time.Millisecond
	// patience bounds a wait whose length is not under test.
	patience = time.Minute
)

var slowBeat = map[string]string{"failover.beat": `"20ms"`, "failover.primary_misses": "15", "failover.backup_misses": "40"}

func TestMain(m *testing.M) {
	if path := os.Getenv(fussyConfig); path != "" {
		log.Fatal(runFussyUpstream(path))
	}
	if path := os.Getenv(crowdConfig); path != "" {
		log.Fatal(runCrowd(path, os.Args[1:]))
	}
	if len(os.Args) > 1 && os.Args[1] == registersArg {
		runRegisters()
	}
	if path := os.Getenv(ownConnector); path != "" {
		runOwnConnector(path)
	}
	lan.MainWithBinary(m)
}

// A rig is a cluster under test.
type rig struct {
	*lan.Cluster
	t   *testing.T
	cfg *config.Config

	// The last check found these roles and this epoch.
	primary, backup *lan.Member
	epoch           uint64

	ran     *sink   // It takes the latest upstream's output.
	loads   []*load // The next audit covers these.
	started int     // So many loads have started.
	figures []string
}

// start returns a healthy cluster.
func start(t *testing.T, o lan.ClusterOptions) *rig {
	t.Helper()
	r := prepare(t, o)
	r.startMembers()
	r.noteRoles(r.AwaitHealth(report.OK))
	return r
}

// prepare returns a cluster of which nothing runs yet.
func prepare(t *testing.T, o lan.ClusterOptions) *rig {
	t.Helper()
	if !*strict {
		t.Parallel()
		settings := maps.Clone(slowBeat)
		maps.Copy(settings, o.Settings)
		o.Settings = settings
	}
	r := &rig{Cluster: lan.NewCluster(lan.New(t), o), t: t}
	var err error
	r.cfg, err = config.Load(r.Config)
	r.must(err)
	t.Cleanup(func() {
		if len(r.figures) > 0 {
			fmt.Printf("%s: %s\n", t.Name(), strings.Join(r.figures, ", "))
		}
	})
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) startMembers() {
	r.t.Helper()
	r.startUpstream()
	for _, m := range r.Members()[1:] {
		m.Start()
	}
}

func (r *rig) startUpstream() {
	r.t.Helper()
	cmd := r.Command("upstream", "--out", "-")
	r.ran = &sink{}
	cmd.Stdout = r.ran
	r.Upstream.Process = r.Upstream.StartCmd(cmd)
	r.t.Cleanup(r.ran.release)
}

// command runs a command on the desk, and returns its exit code and all it printed.
func (r *rig) command(args ...string) (code int, output string) {
	r.t.Helper()
	p := r.Desk.StartCmd(r.Command(args...))
	return p.Wait(patience), p.Stdout() + p.Stderr()
}

// refused checks that a command fails and gives the reason, and returns how long it took.
func (r *rig) refused(reason string, args ...string) time.Duration {
	r.t.Helper()
	began := time.Now()
	if code, output := r.command(args...); code == 0 || !strings.Contains(output, reason) {
		r.t.Fatalf("%q: exit %d, want a failure that says %q\n%s", args, code, reason, output)
	}
	return time.Since(began)
}

func (r *rig) figure(format string, args ...any) {
	r.figures = append(r.figures, fmt.Sprintf(format, args...))
}

// within records a time, which only a strict run holds to its limit.
func (r *rig) within(what string, took, limit time.Duration) {
	r.t.Helper()
	r.figure("%s %v", what, took.Round(100*time.Microsecond))
	if *strict && took > limit {
		r.t.Errorf("%s: %v, over the limit of %v", what, took, limit)
	}
}

func (r *rig) noteRoles(s report.Cluster) {
	r.primary, r.backup = r.RolesIn(s)
	r.epoch = s.Epoch
}

// swap causes a fault, checks that the backup takes over once and for the given
// reason, and returns how long that took.
func (r *rig) swap(fault func(), reasons ...wire.Reason) time.Duration {
	r.t.Helper()
	began := time.Now()
	fault()
	s := r.Await(r.backup.Name+" takes over", func(s report.Cluster) bool { return isPrimary(s, r.backup) })
	last := s.History[len(s.History)-1]
	if s.Epoch != r.epoch+1 || last.Epoch != s.Epoch || last.Primary != r.backup.Name ||
		!slices.ContainsFunc(reasons, func(why wire.Reason) bool { return why.String() == last.Reason }) {
		r.t.Fatalf("epoch %d, history %+v; want %s in epoch %d because %q", s.Epoch, s.History, r.backup.Name, r.epoch+1, reasons)
	}
	r.noteRoles(s)
	return last.Time.Sub(began)
}

// crash is kill -9 for the primary. One that has only just started may not be watched yet.
func (r *rig) crash() time.Duration {
	r.t.Helper()
	return r.swap(r.primary.Kill, wire.ReasonDied, wire.ReasonSilent)
}

// longestRule is longer than any rule needs to swap the roles.
func (r *rig) longestRule() time.Duration {
	f := r.cfg.Failover
	return max(3*time.Duration(f.PrimaryMisses)*f.Beat, swapLimit)
}

func (r *rig) outwait() { time.Sleep(r.longestRule()) }

// noSwap gives a swap time to happen, and checks that none has.
func (r *rig) noSwap() report.Cluster {
	r.t.Helper()
	r.outwait()
	return r.sameRoles(r.Await("the primary answers", func(s report.Cluster) bool { return node(s, r.primary).Up }))
}

// recovers waits for full health, and checks that the roles stand.
func (r *rig) recovers() report.Cluster {
	r.t.Helper()
	return r.sameRoles(r.AwaitHealth(report.OK))
}

func (r *rig) sameRoles(s report.Cluster) report.Cluster {
	r.t.Helper()
	if s.Epoch != r.epoch || !isPrimary(s, r.primary) {
		r.t.Fatalf("epoch %d, problems %q, history %+v; want %s still primary in epoch %d", s.Epoch, s.Problems, s.History, r.primary.Name, r.epoch)
	}
	return s
}

// reports waits until status lists a problem.
func (r *rig) reports(format string, args ...any) report.Cluster {
	r.t.Helper()
	problem := fmt.Sprintf(format, args...)
	return r.Await(problem, func(s report.Cluster) bool { return slices.Contains(s.Problems, problem) })
}

// bit checks that the switch has dropped packets, and returns how many.
func (r *rig) bit() int {
	r.t.Helper()
	lan.Eventually(r.t, patience, "the fault drops a packet", func() bool { return r.LAN.Dropped() > 0 })
	return r.LAN.Dropped()
}

// logs returns a wait for m to log text, from now on.
func (r *rig) logs(m *lan.Member, text string) (wait func()) {
	p := m.Process
	skip := len(p.Stderr())
	return func() {
		r.t.Helper()
		lan.Eventually(r.t, patience, m.Name+" logs "+text, func() bool { return strings.Contains(p.Stderr()[skip:], text) })
	}
}

func isPrimary(s report.Cluster, m *lan.Member) bool { return s.Primary != nil && *s.Primary == m.Name }

func node(s report.Cluster, m *lan.Member) report.Member {
	for _, n := range slices.Concat(s.Nodes, s.Arbiters) {
		if n.Name == m.Name {
			return n
		}
	}
	return report.Member{Node: &report.Node{}}
}
