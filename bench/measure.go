package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

var (
	oneInFlight = load.Plan{Size: bodySize, Streams: 1, Window: 1}

	rateMeasure = score.Measure{Name: "rate", Unit: "requests/s"}
)

func charted(m score.Measure) score.Measure {
	m.Chart = true
	return m
}

// flatOut is one stream, as fast as the contender goes.
func (t *trial) flatOut(size int) load.Plan {
	return load.Plan{Size: size, Streams: 1, Window: t.bestWindow(size)}
}

// paced is one stream at a fixed offered load.
func (t *trial) paced(rate float64) load.Plan {
	p := t.flatOut(bodySize)
	p.Rate = rate
	return p
}

func (t *trial) startLoad(p load.Plan, processes int) *rig.Load {
	return rig.StartLoad(t, t.lan, t.system, p, processes)
}

func warmThenMark(ld *rig.Load, d time.Duration) rig.Sample {
	time.Sleep(min(d/3, time.Second))
	ld.Mark()
	time.Sleep(d)
	return ld.Mark()
}

// sampleFor warms up, then measures for d.
func (t *trial) sampleFor(ld *rig.Load, d time.Duration) rig.Sample {
	s := warmThenMark(ld, d)
	if s.Replies == 0 {
		t.Fatalf("no reply in %v", d)
	}
	return s
}

// sample applies a load from one process for one measurement.
func (t *trial) sample(p load.Plan) rig.Sample {
	ld := t.startLoad(p, 1)
	s := t.sampleFor(ld, t.duration)
	ld.Stop()
	return s
}

func (t *trial) recordLatency(s rig.Sample, chart float64, percentiles ...float64) {
	for _, p := range percentiles {
		m := score.Measure{Name: fmt.Sprint("p", p), Unit: "µs", Chart: p == chart}
		t.record(m, float64(s.Latency.ValueAtPercentile(p))/1e3)
	}
}

func (t *trial) recordCPU(s rig.Sample) {
	var total float64
	for _, part := range rig.Parts {
		if cpu := nanosEach(s.Used[part].CPU, s); cpu > 0 {
			total += cpu
			t.record(score.Measure{Name: "CPU, " + string(part), Unit: "ns/request"}, cpu)
		}
	}
	t.record(score.Measure{Name: "CPU, all", Unit: "ns/request", Chart: true}, total)
}

// recordFrames shows how well requests are packed, and what is sent twice.
func (t *trial) recordFrames(s rig.Sample) {
	var frames uint64
	for _, used := range s.Used {
		frames += used.Frames
	}
	t.record(score.Measure{Name: "frames on the LAN", Unit: "per request"}, float64(frames)/float64(s.Replies))
}

func (t *trial) recordFairness(s rig.Sample) {
	mean := float64(s.Replies) / float64(len(s.PerStream))
	t.record(score.Measure{Name: "slowest stream", Unit: "% of the mean"}, 100*float64(slices.Min(s.PerStream))/mean)
}

func nanosEach(d time.Duration, s rig.Sample) float64 { return float64(d) / float64(s.Replies) }

func megabytes(bytes uint64) float64 { return float64(bytes) / 1e6 }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
