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
	contender  *contender
	size, pack int
	gro        bool
}

// bestWindow tries the contender's windows, once in a run for each kind of message and LAN.
func (t *trial) bestWindow(size int) int {
	key := tuning{t.contender, size, max(1, t.scenario.pack), t.scenario.gro}
	if window, known := t.windows[key]; known || t.contender.windows == nil {
		return window
	}
	passes := 1
	if size == bodySize {
		passes = headlinePasses
	}
	candidates := t.contender.windows(size * key.pack)
	for i := range candidates {
		candidates[i] *= key.pack
	}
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
	t.sheet.Setup = append(t.sheet.Setup, fmt.Sprintf("Window for %s, found in `%s`: %d bodies, the best of %v.", t.contender, t.scenario.name, best, candidates))
	return best
}

func (t *trial) tryWindow(size, window int) (rate float64, _ error) {
	err := t.attempt(func(try *trial) {
		try.lan, try.system = t.lan, t.system
		ld := try.startLoad(load.Plan{Size: size, Streams: 1, Window: window, Pack: t.scenario.pack}, 1)
		rate = warmThenMark(t.duration/3, ld)[0].Rate
		ld.Stop()
	})
	return rate, err
}
