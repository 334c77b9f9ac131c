package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestMillionLinesThroughTwoCrashes(t *testing.T) {
	const lines = 1_000_000
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{lines: lines})
	for _, at := range []int{lines / 4, lines / 8 * 5} {
		// The load floods at each crash, and trickles while the node restarts.
		l.flood.Store(true)
		l.reaches(at)
		var replied int
		r.swap(func() {
			r.primary.Kill()
			replied = l.replies.count()
			l.reaches(min(replied+lines/50, lines))
			l.flood.Store(false)
		}, wire.ReasonDied)
		if replied+2*l.window > lines {
			t.Fatalf("the crash came after %d replies, too late to matter", replied)
		}
		r.figure("killed at %d", replied)
		r.backup.Start()
		r.recovers()
	}
	l.flood.Store(true)
	l.reaches(lines)
	r.within("gap", l.replies.takeGap(), gapLimit)
	r.audit()
}

func TestFailoverUnderLoss(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	for _, m := range r.Members() {
		m.Lose(0.1)
	}
	r.Desk.Lose(0.1)
	l := r.load(loadOptions{batch: 20})
	large := r.load(loadOptions{batch: 1, size: 20_000, every: 50 * time.Millisecond})
	l.reaches(10_000)

	// Loss like this may swap the roles by itself, which must be just as safe.
	before := r.Await("a primary and a backup", func(s report.Cluster) bool { return s.Health == report.OK })
	r.noteRoles(before)
	r.primary.Kill()
	after := r.Await("the backup takes over", func(s report.Cluster) bool { return isPrimary(s, r.backup) })
	l.reaches(l.replies.count() + 10_000)
	large.flows()

	counters := node(r.Await("the new primary answers", func(s report.Cluster) bool { return node(s, r.backup).Up }), r.backup).Counters
	if counters["terminal_resent"] == 0 || counters["upstream_resent"] == 0 {
		t.Errorf("the loss needed no repair on some hop: %v", counters)
	}
	r.figure("%d packets dropped, %d swaps", r.bit(), after.Epoch-1)
	r.figure("gap %v", l.gap().Round(time.Millisecond))
	r.audit()
}

func TestSilentPrimaryStepsDown(t *testing.T) {
	for name, c := range map[string]struct{ silence, revive func(*lan.Member) }{
		"frozen":    {(*lan.Member).Freeze, (*lan.Member).Thaw},
		"unplugged": {(*lan.Member).Unplug, (*lan.Member).Reconnect},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{})
			l := r.load(loadOptions{})
			stepsDown := r.logs(r.primary, wire.ReasonSuperseded.String())
			r.swap(func() { c.silence(r.primary) }, wire.ReasonSilent)
			l.flows()
			c.revive(r.backup)
			stepsDown()
			r.recovers()
			r.noSwap()
			r.within("gap", l.gap(), gapLimit)
			r.audit()
		})
	}
}

func TestPrimaryThatBeatsButCannotWork(t *testing.T) {
	for _, c := range []struct {
		name  string
		fault func(*rig)
	}{
		{"cut to the upstream", func(r *rig) { r.primary.CutTo(r.Upstream.Host) }},
		{"cut from the upstream", func(r *rig) { r.Upstream.CutTo(r.primary.Host) }},
		{"deaf to requests", func(r *rig) { r.primary.DropGroup(r.cfg.Network.RequestGroup) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{})
			l := r.load(loadOptions{})
			reasons := []wire.Reason{wire.ReasonUpstream, wire.ReasonDeafToConfirms}
			if c.name == "deaf to requests" {
				reasons = []wire.Reason{wire.ReasonDeafToRequests}
			}
			r.within("swap", r.swap(func() { c.fault(r) }, reasons...), swapLimit)
			r.bit()
			if s := r.noSwap(); node(s, r.backup).Role != report.Backup {
				t.Errorf("the old primary is %s", node(s, r.backup).Role)
			}
			r.within("gap", l.gap(), swapLimit)
			r.LAN.Heal()
			r.recovers()
			r.audit()
		})
	}
}

func TestFailoversInARow(t *testing.T) {
	failovers := 8
	if *strict {
		failovers = 200
	}
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{batch: 40})
	r.load(loadOptions{streams: 8})
	var gaps []time.Duration
	for i := range failovers {
		if i%4 == 3 {
			r.swap(r.primary.Freeze, wire.ReasonSilent)
			r.backup.Thaw()
		} else {
			r.swap(func() {
				r.primary.Kill()
				l.flows()
				r.primary.Start()
			}, wire.ReasonDied, wire.ReasonSilent)
		}
		r.recovers()
		gaps = append(gaps, l.gap())
	}
	slices.Sort(gaps)
	r.figure("%d failovers", failovers)
	r.within("median gap", gaps[len(gaps)/2], gapLimit)
	r.within("longest gap", gaps[len(gaps)-1], gapLimit)
	r.audit()
}
