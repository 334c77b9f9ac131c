package faults

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	haltLimit = 20 * time.Millisecond
	halted    = "traffic is halted: drill"
)

func (r *rig) halt(via *lan.Member) {
	r.t.Helper()
	r.Run("settings", "set", "halt", "true: drill", "--via", via.Name)
}

// holds waits until m has the value, or none if that is empty.
func (r *rig) holds(m *lan.Member, key, value string) {
	r.t.Helper()
	want := value + "\n"
	if value == "" {
		want = "understudy settings get: " + key + " is not set\n"
	}
	lan.Eventually(r.t, patience, m.Name+" has "+key+" = "+value, func() bool {
		code, output := r.command("settings", "get", key, "--via", m.Name)
		return output == want && (code == 1) == (value == "")
	})
}

// stamped returns when the only setting was written.
func (r *rig) stamped() time.Time {
	r.t.Helper()
	var item struct{ Stamp string }
	r.must(json.Unmarshal([]byte(r.Run("settings", "list", "--json")), &item))
	clock, _, _ := strings.Cut(item.Stamp, "/")
	at, err := time.Parse(time.RFC3339Nano, clock)
	r.must(err)
	return at
}

func (r *rig) rejects(reason string, flags ...string) {
	r.t.Helper()
	r.Roles()
	r.refused(reason, append([]string{"publish", "--count", "3"}, flags...)...)
}

func TestHaltThroughAnyMember(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	for _, via := range []*lan.Member{r.primary, r.backup, r.Arbiters[0]} {
		before := r.ran.count()
		l := r.load(loadOptions{every: 500 * time.Microsecond})
		logged := r.logs(r.backup, `"value":"true: drill"`)
		r.halt(via)
		l.Await(halted, patience)
		l.flows()
		l.stopping.Store(true)
		if code := l.Wait(patience); code != 1 {
			t.Errorf("publish exited with %d", code)
		}
		// A rejection prints an empty line.
		replied := strings.Count(string(l.replies.bytes()), l.prefix)
		lan.Eventually(t, patience, "the upstream's output is read", func() bool { return r.ran.count() >= before+replied })
		r.sameLines("at the upstream", r.ran.bytes()[before*(l.size+1):], l.appendLines(nil, 0, replied))
		r.ran.mu.Lock()
		last := r.ran.last
		r.ran.mu.Unlock()
		r.within("last request after a halt through "+via.Name, last.Sub(r.stamped()), haltLimit)

		logged()
		s := r.reports(halted).Settings
		if change := s.Changes[len(s.Changes)-1]; !s.Halted || change.Key != "halt" || change.Via != via.Name {
			t.Errorf("status has %+v", s)
		}
		r.Run("settings", "delete", "halt", "--via", r.primary.Name)
	}
}

func TestHaltOutlastsEveryProcess(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.halt(r.Arbiters[0])
	r.crash()
	r.rejects(halted)
	for _, m := range r.Members() {
		m.Kill()
	}
	r.startMembers()
	r.rejects(halted)
	if r.ran.count() > 0 {
		t.Errorf("%d requests ran", r.ran.count())
	}
	r.Run("settings", "delete", "halt")
	r.AwaitHealth(report.OK)
	r.load(loadOptions{})
	r.audit()
}

func TestHaltWithNoPrimary(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.Run("drain", r.backup.Name)
	r.primary.Kill()
	r.Await("no primary", func(s report.Cluster) bool { return s.Primary == nil })
	r.halt(r.backup)
	r.Run("undrain", r.backup.Name)
	r.rejects(halted)
}

func TestANodeThatMissedAHaltCatchesUpBeforeItForwards(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.backup.Kill()
	l := r.load(loadOptions{})
	r.halt(r.primary)
	l.Await(halted, patience)
	r.primary.Kill()
	r.outwait()
	ran := r.ran.count()
	r.backup.Start()
	l.flows()
	if r.ran.count() != ran {
		t.Errorf("%d requests ran after the halt", r.ran.count()-ran)
	}
}

func TestSettingsWithMembersDown(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	r.backup.Kill()
	r.Run("settings", "set", "block.rogue", "true")
	r.Arbiters[0].Kill()
	took := r.refused("not confirmed: may still take effect", "settings", "set", "halt", "true", "--via", r.primary.Name)
	r.within("not confirmed after", took, settings.DefaultLifetime+100*time.Millisecond)
	l.flows()
	r.rejects("this terminal is blocked", "--name", "rogue")

	// Alone from its start, it goes by what it had stored.
	r.primary.Kill()
	r.primary.Start()
	r.Await("it has listened", func(s report.Cluster) bool { return node(s, r.primary).Role == report.Backup })
	r.outwait()
	r.Run("promote", r.primary.Name)
	l.flows()
	r.rejects("this terminal is blocked", "--name", "rogue")
	r.audit()
}

func TestAMemberCatchesUpAndDeletedKeysStayDeleted(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	x := r.Arbiters[0]
	r.Run("settings", "set", "app.old", "1", "--via", x.Name)
	x.Kill()
	r.Run("settings", "delete", "app.old")
	r.Run("settings", "set", "app.new", "2")
	r.A.Kill()
	r.B.Kill()
	x.Start()
	r.holds(x, "app.old", "1")
	r.A.Start()
	r.holds(x, "app.new", "2")
	r.holds(x, "app.old", "")

	r.must(os.RemoveAll(r.cfg.StateDir("b")))
	r.B.Start()
	r.holds(r.B, "app.new", "2")
	want := r.Run("settings", "list", "--via", "x")
	lan.Eventually(t, patience, "all list the same", func() bool {
		return r.Run("settings", "list", "--via", "a") == want && r.Run("settings", "list", "--via", "b") == want
	})
	if !slices.Equal(strings.Fields(strings.Split(want, "\n")[2])[:2], []string{"app.old", "deleted"}) {
		t.Errorf("the listing has no tombstone:\n%s", want)
	}
}

func TestALimitHoldsAcrossProcessesAndAFailover(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	const rate, each = 1000, 1000
	name, err := os.Hostname()
	r.must(err)
	r.Run("settings", "set", "rate."+name, "1000", "--via", r.primary.Name)
	began := time.Now()
	r.startLoad(loadOptions{lines: each, batch: each, streams: 3})
	l := r.startLoad(loadOptions{lines: each, batch: each})
	l.reaches(each / 10)
	r.crash()
	r.audit()
	// Each node may pass a tenth of a second's worth at once.
	if took := time.Since(began); took < 2*each*time.Second/rate-210*time.Millisecond {
		t.Errorf("%d requests passed in %v", 2*each, took)
	}
}

func TestDrainSurvivesARestart(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	r.Run("drain", r.backup.Name)
	r.holds(r.primary, "drain."+r.backup.Name, "true")
	r.refused("the only node that could be primary", "settings", "set", "drain."+r.primary.Name, "true", "--via", r.primary.Name)
	r.refused(`no node is named "x"`, "settings", "set", "drain.x", "true")
	for _, m := range r.Members()[1:] {
		m.Kill()
	}
	r.backup.Start()
	r.Arbiters[0].Start()
	r.reports("node %s is drained", r.backup.Name)
	r.outwait()
	r.reports("no node is primary")
	r.Run("undrain", r.backup.Name)
	r.Roles()
}

func TestANodeWithAFullDiskStillObeys(t *testing.T) {
	r := prepare(t, lan.ClusterOptions{})
	state := r.cfg.StateDir("a")
	r.must(os.MkdirAll(state, 0o700))
	r.must(syscall.Mount("none", state, "tmpfs", 0, "size=96k"))
	t.Cleanup(func() { _ = syscall.Unmount(state, syscall.MNT_DETACH) })
	r.startMembers()
	if primary, _ := r.RolesIn(r.AwaitHealth(report.OK)); primary != r.A {
		r.Run("switchover")
	}
	lan.Eventually(t, patience, "the disk fills", func() bool {
		r.Run("settings", "set", "app.filler", "x", "--via", "b")
		return strings.Contains(r.A.Stderr(), "no space left")
	})
	r.refused("write through another member", "settings", "set", "halt", "true", "--via", "a")
	r.Run("settings", "set", "halt", "true: drill")
	if s := r.reports(halted); !isPrimary(s, r.A) || !strings.Contains(s.Problems[0], "a cannot store settings") {
		t.Errorf("problems: %q", s.Problems)
	}
	r.rejects(halted)
}
