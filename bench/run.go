package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/score"
)

// A run plays scenarios and keeps their figures.
type run struct {
	options
	progress io.Writer
	sheet    *score.Sheet
	windows  map[tuning]int
	profiles int // So many measurements have been held for profiling.
}

func newRun(o options, progress io.Writer) *run {
	var names []string
	for _, c := range contenders {
		names = append(names, c.name)
	}
	return &run{options: o, progress: progress, sheet: score.NewSheet(names), windows: map[tuning]int{}}
}

// play gives the contenders their turns. A machine's speed drifts, so they
// alternate, and each round starts with a different one.
func (r *run) play(s scenario) {
	rounds := cmp.Or(r.rounds, s.rounds)
	if s.once {
		rounds = 1
	}
	r.sheet.About[s.name] = fmt.Sprintf("%s Rounds: %d.", s.about, rounds)
	played := make([]round, rounds)
	for n := range played {
		played[n] = round{}
		for i := range s.contenders {
			c := s.contenders[(n+i)%len(s.contenders)]
			played[n][c] = r.turn(s, c, n)
		}
	}
	for _, t := range s.targets {
		r.sheet.Targets = append(r.sheet.Targets, score.Target{Scenario: s.name, Name: t.name, Bound: t.bound, Ratios: t.ratios(played)})
	}
}

// turn runs one trial, and returns its figures unless it failed.
func (r *run) turn(s scenario, c *contender, round int) []figure {
	began := time.Now()
	var figures []figure
	err := r.attempt(func(t *trial) {
		t.scenario, t.contender, t.round = s, c, round
		t.startSystem()
		s.measure(t)
		if g := t.gateway; g != nil && g.Status().Epoch != g.Epoch {
			t.record(score.Measure{Name: "a swap that nothing asked for", Max: true}, 1)
		}
		figures = t.figures
	})
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		r.sheet.Failures = append(r.sheet.Failures, fmt.Sprintf("`%s`, %s: %s", s.name, c, reason))
		r.logf("%-24s %-18s failed: %v", s.name, c, err)
		return nil
	}
	for _, f := range figures {
		r.sheet.Add(s.family, s.name, c.name, f.Measure, f.value)
	}
	r.logf("%-24s %-18s %5.1fs  %s", s.name, c, time.Since(began).Seconds(), headline(figures))
	return figures
}

// headline shows a trial's samples of its first measure.
func headline(figures []figure) string {
	first := figures[0].Measure
	line := first.Name + ":"
	for _, f := range figures {
		if f.Measure == first {
			line += fmt.Sprintf(" %.1f", f.value)
		}
	}
	return line + " " + first.Unit
}

func (r *run) logf(format string, args ...any) { _, _ = fmt.Fprintf(r.progress, format+"\n", args...) }
