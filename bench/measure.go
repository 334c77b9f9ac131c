package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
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
	return load.Plan{Size: size, Streams: 1, Window: t.bestWindow(size), Pack: t.scenario.pack}
}

// paced is one stream at a fixed offered load.
func (t *trial) paced(rate float64) load.Plan {
	p := t.flatOut(bodySize)
	p.Rate = rate
	return p
}

// startLoad runs the plan in that many processes, each on a host of its own.
func (t *trial) startLoad(p load.Plan, processes int) *rig.Load {
	return t.startLoadFrom(0, p, processes)
}

// startNeighbours is startLoad on other hosts than that of a load of one process.
func (t *trial) startNeighbours(p load.Plan, processes int) *rig.Load {
	return t.startLoadFrom(1, p, processes)
}

func (t *trial) startLoadFrom(firstHost int, p load.Plan, processes int) *rig.Load {
	hosts := make([]*lan.Host, processes)
	for i := range hosts {
		hosts[i] = rig.TerminalHost(t.lan, firstHost+i)
	}
	ld := rig.StartLoad(t, t.system, p, hosts)
	t.terminals = append(t.terminals, ld.Running(rig.Terminal)...)
	return ld
}

// warmThenMark returns each load's sample of the same period.
func warmThenMark(d time.Duration, loads ...*rig.Load) []rig.Sample {
	samples := make([]rig.Sample, len(loads))
	for _, period := range []time.Duration{min(d/3, time.Second), d} {
		time.Sleep(period)
		for i, ld := range loads {
			samples[i] = ld.Mark()
		}
	}
	return samples
}

// sampleAll warms up, then measures loads that run side by side for d.
func (t *trial) sampleAll(d time.Duration, loads ...*rig.Load) []rig.Sample {
	samples := warmThenMark(d, loads...)
	if slices.ContainsFunc(samples, func(s rig.Sample) bool { return s.Replies == 0 }) {
		t.Fatalf("no reply in %v", d)
	}
	if t.profile > 0 {
		t.holdForProfile(t.terminals...)
	}
	return samples
}

// sampleFor warms up, then measures for d.
func (t *trial) sampleFor(ld *rig.Load, d time.Duration) rig.Sample { return t.sampleAll(d, ld)[0] }

// sample applies a load from one process for one measurement.
func (t *trial) sample(p load.Plan) rig.Sample {
	ld := t.startLoad(p, 1)
	s := t.sampleFor(ld, t.duration)
	ld.Stop()
	return s
}

func (t *trial) recordLatency(s rig.Sample, chart float64, percentiles ...float64) {
	for _, p := range percentiles {
		m := latencyMeasure(p)
		m.Chart = p == chart
		t.record(m, micros(s, p))
	}
}

func latencyMeasure(percentile float64) score.Measure {
	return score.Measure{Name: fmt.Sprint("p", percentile), Unit: "µs"}
}

func micros(s rig.Sample, percentile float64) float64 {
	return float64(s.Latency.ValueAtPercentile(percentile)) / 1e3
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
