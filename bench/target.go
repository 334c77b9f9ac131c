package main

import (
	"slices"

	"github.com/understudy-ha/understudy/bench/internal/score"
)

// A target bounds the ratio of two figures that one round of a scenario yields.
type target struct {
	name        string
	over, under operand
	bound       score.Bound
}

// An operand is one contender's figure.
type operand struct {
	contender *contender
	measure   score.Measure
}

// against is a target for Understudy's figure divided by a rival's.
func against(name string, m score.Measure, rival *contender, b score.Bound) target {
	return target{name, operand{understudy, m}, operand{rival, m}, b}
}

// between is a target for one of Understudy's figures divided by another.
func between(name string, over, under score.Measure, b score.Bound) target {
	return target{name, operand{understudy, over}, operand{understudy, under}, b}
}

// A round has the figures of each contender whose trial succeeded.
type round map[*contender][]figure

func (r round) value(o operand) (float64, bool) {
	figures := r[o.contender]
	i := slices.IndexFunc(figures, func(f figure) bool { return f.Name == o.measure.Name })
	if i < 0 {
		return 0, false
	}
	return figures[i].value, true
}

// ratios divides within each round, which cancels most of a machine's drift.
func (t target) ratios(rounds []round) (ratios []float64) {
	for _, r := range rounds {
		over, haveOver := r.value(t.over)
		under, haveUnder := r.value(t.under)
		if haveOver && haveUnder && under != 0 {
			ratios = append(ratios, over/under)
		}
	}
	return ratios
}
