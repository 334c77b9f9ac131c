package main

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// The command stops after a count, so these guesses at the time for a request turn a duration into one.
const (
	usualRoundTrip = 70 * time.Microsecond
	usualPace      = 1250 * time.Nanosecond
)

// A publishSummary is what `understudy publish` says of its own run.
type publishSummary struct {
	Rate float64 `json:"per_second"`
	P50  float64 `json:"p50_us"`
}

// publish has the command make up its own requests, and checks that all were replied to.
func (t *trial) publish(each time.Duration, flags ...string) (summary publishSummary) {
	start := func(count int) *lan.Process {
		args := append([]string{"publish", "--json", "--size", strconv.Itoa(bodySize), "--count", strconv.Itoa(count)}, flags...)
		return rig.TerminalHost(t.lan, 0).StartCmd(t.gateway.Command(args...))
	}
	p := start(1 + int(t.duration/each))
	if p.Wait(rig.Patience+20*t.duration) != 0 {
		t.Fatalf("publish: %s", p.Stderr())
	}
	rig.Must(t, json.Unmarshal([]byte(p.Stdout()), &summary))
	if summary.P50 == 0 {
		t.Fatalf("publish gave no p50: %s", p.Stdout())
	}
	if t.profile > 0 {
		endless := start(math.MaxInt32)
		t.holdForProfile(endless)
		endless.Kill()
	}
	return summary
}
