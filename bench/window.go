package main

import (
	"fmt"
	"slices"

	"github.com/understudy-ha/understudy/bench/internal/load"
)

// headlinePasses is how often each window is tried for the usual body size. One
// disturbed try must not leave a rival with a poor window for the whole run.
const headlinePasses = 3

type tuning struct {
	contender *contender
	size      int
}

// bestWindow tries the contender's windows, once in a run for each body size.
func (t *trial) bestWindow(size int) int {
	key := tuning{t.contender, size}
	if window, known := t.windows[key]; known || t.contender.windows == nil {
		return window
	}
	passes := 1
	if size == bodySize {
		passes = headlinePasses
	}
	candidates := t.contender.windows(size)
	rates := make([]float64, len(candidates))
	for range passes {
		for i, window := range candidates {
			rate, err := t.tryWindow(size, window)
			if err != nil && i == 0 {
				t.Fatalf("window %d (is net.core.rmem_max too small for it?): %v", window, err)
			}
			if err != nil {
				// It overflows a socket buffer, and so would the larger ones.
				candidates, rates = candidates[:i], rates[:i]
				break
			}
			rates[i] = max(rates[i], rate)
		}
	}
	best := candidates[slices.Index(rates, slices.Max(rates))]
	t.windows[key] = best
	t.sheet.Setup = append(t.sheet.Setup, fmt.Sprintf("Window for %s at %d bytes: %d, the best of %v.", t.contender, size, best, candidates))
	return best
}

func (t *trial) tryWindow(size, window int) (rate float64, _ error) {
	err := t.attempt(func(try *trial) {
		try.lan, try.system = t.lan, t.system
		ld := try.startLoad(load.Plan{Size: size, Streams: 1, Window: window}, 1)
		rate = warmThenMark(ld, t.duration/3).Rate
		ld.Stop()
	})
	return rate, err
}
