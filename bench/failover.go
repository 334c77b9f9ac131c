package main

import (
	"runtime"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	failoverRate = 10_000
	// A gap is over once replies have flowed for one whole watch.
	watch = 40 * time.Millisecond
)

// A fault takes the primary away. Its repair brings the node back.
type fault struct {
	name, about     string
	inflict, repair func(g *gateway.Gateway, victim *lan.Member)
}

var faults = []fault{
	{"kill", "kill -9 of the primary", func(_ *gateway.Gateway, m *lan.Member) { m.Kill() }, restart},
	{
		"freeze", "SIGSTOP to the primary",
		func(_ *gateway.Gateway, m *lan.Member) { m.Freeze() },
		func(_ *gateway.Gateway, m *lan.Member) { m.Thaw() },
	},
	{"unplug", "the primary's cable is pulled", func(_ *gateway.Gateway, m *lan.Member) { m.Unplug() }, plugIn},
	{
		"switchover", "`understudy switchover`",
		func(g *gateway.Gateway, _ *lan.Member) { g.Run("switchover") },
		func(*gateway.Gateway, *lan.Member) {},
	},
	{"sigterm", "SIGTERM to the primary", terminate, restart},
}

func restart(_ *gateway.Gateway, m *lan.Member) { m.Start() }

func terminate(_ *gateway.Gateway, m *lan.Member) {
	m.Signal(syscall.SIGTERM)
	m.Wait(rig.Patience)
}

// plugIn leaves the cable out until the node has missed the upstream. Its
// kernel retries ARP only once a second, and after a shorter fault the node
// would look fit to take over while it still cannot forward.
func plugIn(g *gateway.Gateway, m *lan.Member) {
	g.AwaitHealth(report.Degraded)
	m.Reconnect()
}

var profiles = []struct {
	suffix, about string
	gateway       gateway.Options
}{
	{"", ".", gateway.Options{}},
	{"-fast", ", with a 2 ms beat.", gateway.Options{Settings: map[string]string{"failover.beat": `"2ms"`}}},
}

func failoverScenarios() (all []scenario) {
	for _, p := range profiles {
		for _, f := range faults {
			all = append(all, scenario{
				name: f.name + p.suffix, about: "The longest wait between replies, at 10,000 requests/s, after " + f.about + p.about,
				contenders: releases, gateway: p.gateway, once: true, measure: f.measure,
			})
		}
	}
	for _, ack := range []config.Ack{config.AckDisk, config.AckMemory} {
		all = append(all, scenario{
			name: "quorum-kill-" + string(ack), about: "As `kill`, in a quorum of three with that `ack`.",
			contenders: releases, gateway: gateway.Options{Quorum: ack}, once: true, measure: faults[0].measure,
		})
	}
	all = append(all, scenario{
		name: "kill-leader", contenders: []*contender{jetStreamAck}, once: true, measure: killLeader,
		about: "The longest wait between acknowledgements after one kill -9 of the stream's leader, one message in flight.",
	})
	for _, p := range profiles {
		all = append(all, scenario{
			name: "false-swaps" + p.suffix, about: "Full rate, and a busy loop for every core" + p.about,
			contenders: releases, gateway: p.gateway, once: true, soak: true, measure: falseSwaps,
		})
	}
	return all
}

func (f fault) measure(t *trial) { f.measureAt(t, t.paced(failoverRate)) }

// An outage lasts from a fault until replies flow again.
type outage struct{ from, to time.Time }

func (f fault) measureAt(t *trial, p load.Plan) (outages []outage) {
	g := t.gateway
	ld := t.startLoad(p, 1)
	for range t.repeats {
		victim := g.Primary
		outages = append(outages, t.recordGap(ld, func() { f.inflict(g, victim) }))
		f.repair(g, victim)
		// Otherwise this was the gap of something other than a failover.
		g.Settle()
		if g.Primary == victim {
			t.Fatalf("node %s is still the primary", victim.Name)
		}
	}
	ld.Stop()
	t.record(score.Measure{Name: "failovers"}, float64(t.repeats))
	return outages
}

func killLeader(t *trial) {
	plan := oneInFlight
	plan.Call = true
	ld := t.startLoad(plan, 1)
	t.recordGap(ld, t.system.Servers[rig.Primary][0].Kill)
	ld.Stop()
}

func (t *trial) recordGap(ld *rig.Load, inflict func()) outage {
	time.Sleep(watch)
	ld.Mark()
	from := time.Now()
	inflict()
	var gap time.Duration
	lan.Eventually(t, rig.Patience, "replies flow again", func() bool {
		time.Sleep(watch)
		s := ld.Mark()
		gap = max(gap, s.Gap)
		return max(s.Gap, s.Silence) < watch/2
	})
	t.record(score.Measure{Name: "gap, median", Unit: "ms", Chart: true}, millis(gap))
	t.record(score.Measure{Name: "gap, longest", Unit: "ms", Max: true}, millis(gap))
	return outage{from, time.Now()}
}

var busyLoop = rig.NewRole("busy-loop", func(struct{}) error {
	rig.Ready()
	for {
		_ = time.Now()
	}
})

func falseSwaps(t *trial) {
	g := t.gateway
	for range runtime.NumCPU() {
		busyLoop.Start(t, g.Desk, struct{}{})
	}
	ld := t.startLoad(t.flatOut(bodySize), 1)
	// The history is bounded, so it is read as the soak goes.
	swaps := map[uint64]bool{}
	for end := time.Now().Add(t.soak); time.Now().Before(end); {
		time.Sleep(min(2*time.Second, time.Until(end)))
		status := g.Await("an answer", func(s report.Cluster) bool { return s.Health != "" })
		for _, swap := range status.History {
			if swap.Epoch > g.Epoch && !swaps[swap.Epoch] {
				swaps[swap.Epoch] = true
				t.Logf("swap to %s: %s", swap.Primary, swap.Reason)
			}
		}
	}
	s := ld.Mark()
	ld.Stop()
	g.Settle()
	t.record(score.Measure{Name: "swaps"}, float64(len(swaps)))
	t.record(score.Measure{Name: "length", Unit: "minutes"}, t.soak.Minutes())
	t.record(score.Measure{Name: "gap, longest", Unit: "ms"}, millis(s.Gap))
	t.record(rateMeasure, s.Rate)
}
