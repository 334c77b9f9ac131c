package main

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	manyKeys = 1_000_000
	// keysPatience bounds the wait for a node to read or be sent that many keys.
	keysPatience = 5 * time.Minute
)

func millionKeys(t *trial) {
	g := t.gateway
	epoch := g.Epoch
	// recordCalm ends a stage. A stalled heartbeat would show as a swap, and any stall of the primary as a gap.
	recordCalm := func(stage string, s rig.Sample) {
		g.Settle()
		t.record(score.Measure{Name: "swaps, " + stage}, float64(g.Epoch-epoch))
		t.record(score.Measure{Name: "gap, " + stage, Unit: "ms", Max: true}, millis(max(s.Gap, s.Silence)))
		epoch = g.Epoch
	}

	ld := t.startLoad(httpCallers, 1)
	var filling rig.Sample
	for filling.Replies < manyKeys {
		time.Sleep(time.Second)
		s := ld.Mark()
		if s.Silence > rig.Patience {
			t.Fatalf("no reply for %v, after %d keys", s.Silence, filling.Replies)
		}
		filling.Replies, filling.Gap = filling.Replies+s.Replies, max(filling.Gap, s.Gap)
	}
	ld.Stop()
	recordCalm("while filling", filling)
	t.awaitKeys(g.Primary)
	t.recordResident("primary", g.Primary)
	t.recordResident("backup", g.Backup)
	t.compareWithKeyless()

	// This load is light, so that the backup's work is what shows.
	light := httpCallers
	light.Streams = 1
	ld = t.startLoad(light, 1)
	g.Settle()
	epoch = g.Epoch
	backup := g.Backup
	backup.Kill()
	cfg, err := config.Load(g.Config)
	rig.Must(t, err)
	rig.Must(t, os.RemoveAll(filepath.Join(cfg.StateDir(backup.Name), "facts")))
	ld.Mark()
	t.record(score.Measure{Name: "copy to an empty node", Unit: "s"}, t.restartWithKeys(backup).Seconds())
	s := ld.Mark()
	ld.Stop()
	recordCalm("while copying", s)
	t.recordResident("after the copy", backup)

	g.Backup.Kill()
	t.record(score.Measure{Name: "restart from disk", Unit: "s"}, t.restartWithKeys(g.Backup).Seconds())
}

// compareWithKeyless uses reads, since the proxy takes nothing else without a key. The
// two take turns, so that a drift in the machine's speed favours neither.
func (t *trial) compareWithKeyless() {
	rates := map[load.Method]float64{}
	for _, method := range []load.Method{load.GetWithKey, load.Get, load.Get, load.GetWithKey} {
		plan := httpCallers
		plan.Method = method
		rates[method] += t.sample(plan).Rate / 2
	}
	t.record(score.Measure{Name: "rate with keys", Unit: rateMeasure.Unit}, rates[load.GetWithKey])
	t.record(score.Measure{Name: "rate without", Unit: rateMeasure.Unit}, rates[load.Get])
	t.record(score.Measure{Name: "rate kept", Unit: "%"}, 100*rates[load.GetWithKey]/rates[load.Get])
}

func (t *trial) recordResident(who string, m *lan.Member) {
	_, peak := rig.Resident(t, m.Process)
	t.record(score.Measure{Name: "peak memory, " + who, Unit: "MB"}, megabytes(peak))
}

func (t *trial) restartWithKeys(m *lan.Member) time.Duration {
	began := time.Now()
	m.Start()
	t.awaitKeys(m)
	return time.Since(began)
}

func (t *trial) awaitKeys(m *lan.Member) {
	has := func(n report.Member) bool {
		return n.Name == m.Name && n.Node != nil && n.IdempotencyKeys != nil && n.IdempotencyKeys.Attempts >= manyKeys
	}
	lan.Eventually(t, keysPatience, m.Name+" has every key", func() bool {
		time.Sleep(100 * time.Millisecond) // Each status starts a process.
		return slices.ContainsFunc(t.gateway.Status().Nodes, has)
	})
}
