package main

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/httpgw/envelope"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/facts"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	manyKeys = 1_000_000
	// keysPatience bounds the wait for a node to read or be sent that many keys.
	keysPatience = time.Minute
	// keysLoad is long enough for the garbage collector to run on a full heap.
	keysLoad = 10 * time.Second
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

	cfg, err := config.Load(g.Config)
	rig.Must(t, err)
	steady := func() rig.Sample {
		ld := t.startLoad(httpCallers, 1)
		defer ld.Stop()
		return t.sampleFor(ld, keysLoad)
	}
	empty := steady()

	// This load is light, so that the nodes' own work is what shows.
	light := httpCallers
	light.Streams = 1
	backup := g.Backup
	// The first load's keys count towards the million, or a quick machine would overfill the table.
	missing := manyKeys - t.keysOf(backup)
	backup.Kill()
	t.storeKeys(cfg, backup.Name, missing)
	ld := t.startLoad(light, 1)
	ld.Mark()
	t.record(score.Measure{Name: "start from disk", Unit: "s"}, t.restartWithKeys(backup).Seconds())
	t.awaitKeys(g.Primary)
	s := ld.Mark()
	ld.Stop()
	recordCalm("while filling", s)

	full := steady()
	recordCalm("under load", full)
	t.record(score.Measure{Name: "rate, full ÷ at first", Unit: "%"}, 100*full.Rate/empty.Rate)
	t.recordResident("primary", g.Primary)
	t.recordResident("backup", g.Backup)
	t.compareWithKeyless()

	ld = t.startLoad(light, 1)
	g.Settle()
	epoch = g.Epoch
	backup = g.Backup
	backup.Kill()
	rig.Must(t, os.RemoveAll(filepath.Join(cfg.StateDir(backup.Name), "facts")))
	ld.Mark()
	t.record(score.Measure{Name: "copy to an empty node", Unit: "s"}, t.restartWithKeys(backup).Seconds())
	s = ld.Mark()
	ld.Stop()
	recordCalm("while copying", s)
	t.recordResident("after the copy", backup)
}

// storeKeys adds keys to a stopped node's journal, as its connector would have
// over a day. Callers would take minutes over that.
func (t *trial) storeKeys(cfg *config.Config, node string, count int) {
	dir, err := journal.OpenDir(cfg.StateDir(node), "facts")
	rig.Must(t, err)
	stored, err := journal.Open(dir, facts.JournalOptions)
	rig.Must(t, err)
	var batch journal.Batch
	table := idempotency.New(1<<20, rand.New(rand.NewPCG(1, 1))) // It only makes the facts.
	table.Record = facts.NewLog(&batch, time.Now(), 0).Add
	reply := envelope.AppendHead(nil, "200", http.Header{"Content-Type": {"application/octet-stream"}})
	reply = append(reply, make([]byte, bodySize)...)
	for n := 1; n <= count; n++ {
		r := idempotency.Describe("", "till", wire.StreamID{}, wire.Seq(n), &wire.Request{Key: strconv.AppendInt(nil, int64(n), 10)})
		table.Settle(0, table.Start(0, r), wire.Replied, reply)
		if n%10_000 == 0 || n == count {
			rig.Must(t, stored.Append(batch.Cut()))
		}
	}
	rig.Must(t, stored.Close())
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

func (t *trial) keysOf(m *lan.Member) int {
	for _, n := range t.gateway.Status().Nodes {
		if n.Name == m.Name && n.Node != nil && n.IdempotencyKeys != nil {
			return n.IdempotencyKeys.Attempts
		}
	}
	return 0
}

func (t *trial) awaitKeys(m *lan.Member) {
	lan.Eventually(t, keysPatience, m.Name+" has every key", func() bool {
		time.Sleep(100 * time.Millisecond) // Each status starts a process.
		return t.keysOf(m) >= manyKeys
	})
}
