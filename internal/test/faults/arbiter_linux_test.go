package faults

import (
	"testing"

	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestArbiterCutFromThePrimaryAlone(t *testing.T) {
	r := start(t, lan.ClusterOptions{})
	l := r.load(loadOptions{})
	x := r.Arbiters[0]
	alone := r.logs(r.primary, "following no arbiter")
	x.CutTo(r.primary.Host)
	alone()
	r.noSwap()

	// Now the arbiter takes the primary for dead, and the backup knows better.
	offers := r.logs(x, "offering "+r.backup.Name)
	r.primary.CutTo(x.Host)
	offers()
	r.noSwap()

	// This holds even when it has only the upstream's word for it.
	misses := r.logs(r.backup, r.primary.Name+" is down")
	r.primary.CutTo(r.backup.Host)
	misses()
	r.noSwap()

	r.LAN.Heal()
	r.recovers()
	r.within("gap", l.gap(), gapLimit)
	r.audit()
}

func TestLighterArbiterStandsIn(t *testing.T) {
	for name, c := range map[string]struct{ fault, cure func(*rig, *lan.Member) }{
		"heavier dies": {
			func(_ *rig, x *lan.Member) { x.Kill() },
			func(_ *rig, x *lan.Member) { x.Start() }},
		"heavier cannot hear the backup": {
			func(r *rig, x *lan.Member) { r.backup.CutTo(x.Host) },
			func(r *rig, _ *lan.Member) { r.bit(); r.LAN.Heal() }},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, lan.ClusterOptions{Arbiters: 2})
			l := r.load(loadOptions{})
			x, y := r.Arbiters[0], r.Arbiters[1]
			r.follow(x, r.A, r.B)
			offers := r.logs(y, "offering "+r.backup.Name)
			// The two faults come together, so the time includes the change of arbiter.
			r.within("swap", r.swap(func() {
				c.fault(r, x)
				r.primary.Kill()
			}, wire.ReasonDied), swapLimit)
			offers()
			r.follow(y, r.primary)
			r.within("gap", l.gap(), swapLimit)

			r.backup.Start()
			c.cure(r, x)
			r.follow(x, r.A, r.B)
			r.noSwap()
			r.audit()
		})
	}
}

func (r *rig) follow(arbiter *lan.Member, nodes ...*lan.Member) {
	r.t.Helper()
	for _, m := range nodes {
		r.Await(m.Name+" follows "+arbiter.Name, func(s report.Cluster) bool {
			following := node(s, m).Following
			return following != nil && *following == arbiter.Name
		})
	}
}
