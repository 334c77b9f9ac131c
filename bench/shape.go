package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/score"
)

// crowdFactor lengthens a measurement of many busy terminals, whose windows together
// make a queue that takes a while to turn over.
const crowdFactor = 4

// The shape family varies who sends, and what.
func shapeScenarios() []scenario {
	return []scenario{
		bodiesOf("16B", 16),
		bodiesOf("1KiB", 1<<10),
		bodiesOf("64KiB", 64<<10),
		bodiesOf("1MiB", 1<<20),
		senders("streams-1", "One stream with 2,000 in flight.", 1, load.Plan{Streams: 1, Window: 2000}),
		senders("streams-50", "50 streams with 40 in flight on each.", 1, load.Plan{Streams: 50, Window: 40}),
		senders("streams-1000", "1,000 streams with 2 in flight on each.", 1, load.Plan{Streams: 1000, Window: 2}),
		senders("terminals-20", "20 processes on 20 hosts, each as fast as it goes.", 20, load.Plan{Streams: 1}),
		senders("call-1", "`Call` from one goroutine.", 1, load.Plan{Streams: 1, Window: 1, Call: true}),
		senders("call-256", "`Call` from 256 goroutines.", 1, load.Plan{Streams: 256, Window: 1, Call: true}),
		{name: "publish", about: "`understudy publish` from a file to a file, start-up included.", contenders: releases, measure: publishFile},
	}
}

func bodiesOf(label string, size int) scenario {
	return scenario{
		name: "size-" + label, about: fmt.Sprintf("One stream of %d-byte bodies, as fast as it goes.", size), contenders: pairAndRivals,
		measure: func(t *trial) {
			s := t.sample(t.flatOut(size))
			t.record(rateMeasure, s.Rate)
			t.record(score.Measure{Name: "bodies", Unit: "MB/s", Chart: true}, s.Rate*megabytes(uint64(size)))
		},
	}
}

func senders(name, about string, processes int, plan load.Plan) scenario {
	plan.Size = bodySize
	return scenario{name: name, about: about, contenders: releases, measure: func(t *trial) {
		ld := t.startLoad(plan, processes)
		d := t.duration
		if processes > 1 {
			d *= crowdFactor
		}
		s := t.sampleFor(ld, d)
		ld.Stop()
		t.record(rateMeasure, s.Rate)
		t.recordLatency(s, 0, 50, 99)
		t.recordFrames(s)
		if len(s.PerStream) > 1 {
			t.recordFairness(s)
		}
	}}
}

func publishFile(t *trial) {
	lines := max(1, int(t.duration/time.Microsecond))
	var text []byte
	for i := range lines {
		text = fmt.Appendf(text, "%0*d\n", bodySize, i)
	}
	dir := t.TempDir()
	input, output := filepath.Join(dir, "requests"), filepath.Join(dir, "replies")
	rig.Must(t, os.WriteFile(input, text, 0o600))
	out, err := os.Create(output)
	rig.Must(t, err)
	defer func() { _ = out.Close() }()

	cmd := t.gateway.Command("publish", input)
	cmd.Stdout = out
	began := time.Now()
	if p := t.gateway.Desk.StartCmd(cmd); p.Wait(rig.Patience+20*t.duration) != 0 {
		t.Fatalf("publish: %s", p.Stderr())
	}
	t.record(rateMeasure, float64(lines)/time.Since(began).Seconds())

	replies, err := os.ReadFile(output)
	rig.Must(t, err)
	if !bytes.Equal(replies, text) {
		t.Fatalf("the replies differ from the requests")
	}
}
