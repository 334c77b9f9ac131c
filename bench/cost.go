package main

import (
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

// memoryLimit is the time allowed per request, which bounds a run on a slow machine.
const memoryLimit = 1200 * time.Nanosecond

func costScenarios() []scenario {
	return []scenario{
		{
			name: "backup", contenders: []*contender{understudy, bareRelay}, measure: backupCost,
			about: "The primary's CPU at full rate with the backup, then without. The relay's change is what this LAN and the freed core account for.",
		},
		{
			name: "idle", contenders: pairAndRivals, once: true, measure: idle,
			about: "CPU with no terminal.",
		},
		{
			name: "memory", contenders: releases, once: true, measure: memory,
			about: "Resident memory at full rate, after a tenth of the requests and after all. Bodies are 16 bytes, to get through them sooner; a machine too slow for the time allowed sends fewer.",
		},
	}
}

func backupCost(t *trial) { backupCostAt(t, t.flatOut(bodySize)) }

func backupCostAt(t *trial, p load.Plan) {
	ld := t.startLoad(p, 1)
	with := t.sampleFor(ld, t.duration)
	t.system.Servers[rig.Backup][0].Kill()
	without := t.sampleFor(ld, t.duration)
	ld.Stop()

	present, absent := nanosEach(with.Used[rig.Primary].CPU, with), nanosEach(without.Used[rig.Primary].CPU, without)
	t.record(score.Measure{Name: "CPU with ÷ without", Unit: "%"}, 100*present/absent)
	t.record(score.Measure{Name: "CPU with", Unit: "ns/request"}, present)
	t.record(score.Measure{Name: "CPU without", Unit: "ns/request"}, absent)
	t.record(score.Measure{Name: "user CPU with", Unit: "ns/request"}, nanosEach(with.Used[rig.Primary].User, with))
	t.record(score.Measure{Name: "user CPU without", Unit: "ns/request"}, nanosEach(without.Used[rig.Primary].User, without))
}

func idle(t *trial) {
	time.Sleep(t.duration)
	before, began := map[rig.Part]time.Duration{}, time.Now()
	for part, servers := range t.system.Servers {
		before[part] = rig.Used(t, servers...).CPU
	}
	time.Sleep(4 * t.duration)
	for _, part := range rig.Parts {
		if servers := t.system.Servers[part]; servers != nil {
			cpu := rig.Used(t, servers...).CPU - before[part]
			t.record(score.Measure{Name: "CPU, " + string(part), Unit: "% of a core"}, 100*cpu.Seconds()/time.Since(began).Seconds())
		}
	}
}

func memory(t *trial) {
	ld := t.startLoad(t.flatOut(load.MinSize), 1)
	var replies int64
	began := time.Now()
	runTo := func(target int64) {
		for replies < target && time.Since(began) < time.Duration(target)*memoryLimit {
			time.Sleep(t.duration / 2)
			replies += ld.Mark().Replies
		}
	}
	parts := []rig.Part{rig.Primary, rig.Backup, rig.Upstream, rig.Terminal}
	early := map[rig.Part]uint64{}
	runTo(t.messages / 10)
	for _, part := range parts {
		early[part], _ = rig.Resident(t, ld.Running(part)...)
	}
	runTo(t.messages)

	t.record(score.Measure{Name: "requests", Unit: "millions"}, float64(replies)/1e6)
	for _, part := range parts {
		now, peak := rig.Resident(t, ld.Running(part)...)
		t.record(score.Measure{Name: string(part) + ", early", Unit: "MB"}, megabytes(early[part]))
		t.record(score.Measure{Name: string(part) + ", at the end", Unit: "MB"}, megabytes(now))
		t.record(score.Measure{Name: string(part) + ", peak", Unit: "MB"}, megabytes(peak))
	}
	ld.Stop()
}
