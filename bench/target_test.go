package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/gateway"
	"github.com/understudy-ha/understudy/bench/internal/score"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestRatiosPairFiguresOfOneRound(t *testing.T) {
	rate := func(v float64) []figure { return []figure{{p50, 1}, {charted(rateMeasure), v}} }
	rounds := []round{
		{understudy: rate(1), bareRelay: rate(4)},
		{understudy: rate(7)}, // The relay's trial failed.
		{understudy: rate(10), bareRelay: rate(20)},
	}
	if got := against("", rateMeasure, bareRelay, score.AtLeast(1)).ratios(rounds); !slices.Equal(got, []float64{0.25, 0.5}) {
		t.Errorf("against the relay: %v", got)
	}
	if got := between("", rateMeasure, p50, score.AtLeast(1)).ratios(rounds); !slices.Equal(got, []float64{1, 7, 10}) {
		t.Errorf("between two figures: %v", got)
	}
}

func TestTargetsNameTheirScenariosContenders(t *testing.T) {
	for _, s := range scenarios() {
		for _, target := range s.targets {
			if !slices.Contains(s.contenders, target.over.contender) || !slices.Contains(s.contenders, target.under.contender) {
				t.Errorf("%s: %q needs a contender that is not among %v", s.name, target.name, s.contenders)
			}
		}
	}
}

// The baseline here is this commit, behind scripts that note how they are called.
func TestBaselineRunsItsOwnPrograms(t *testing.T) {
	lan.Require(t, "ip", "nft")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	release, calls := gateway.ReleaseIn(dir), filepath.Join(dir, "calls")
	for script, program := range map[string]string{release.Binary: lan.Binary(t), release.Bench: self} {
		text := fmt.Appendf(nil, "#!/bin/sh\necho \"$1 $2\" >>%q\nexec %q \"$@\"\n", calls, program)
		if err := os.WriteFile(script, text, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	chosen, err := choose("target-quiet", "", true)
	if err != nil {
		t.Fatal(err)
	}
	r := newRun(options{rounds: 1, duration: 500 * time.Millisecond, baseline: release}, t.Output())
	r.play(chosen[0])
	checkTargetsHaveRatios(t, r)

	noted, err := os.ReadFile(calls)
	if err != nil {
		t.Fatal(err)
	}
	// The other contender's trial would double these counts.
	for call, want := range map[string]int{"init ": 1, "node --name": 2, "upstream --config": 1, "role understudy-terminal": 3} {
		if got := strings.Count(string(noted), call); got != want {
			t.Errorf("the baseline ran %q %d times, want %d", call, got, want)
		}
	}
}

func checkTargetsHaveRatios(t *testing.T, r *run) {
	t.Helper()
	if len(r.sheet.Targets) == 0 {
		t.Error("there is no target")
	}
	for _, target := range r.sheet.Targets {
		if len(target.Ratios) != 1 || target.Ratios[0] <= 0 {
			t.Errorf("%s has the ratios %v", target.Name, target.Ratios)
		}
	}
}
