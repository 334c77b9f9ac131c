package score

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/montanaflynn/stats"
)

// A Bound is the least or the most that a ratio should be.
type Bound struct {
	Limit float64
	Upper bool
}

// AtLeast returns a lower bound.
func AtLeast(limit float64) Bound { return Bound{Limit: limit} }

// AtMost returns an upper bound.
func AtMost(limit float64) Bound { return Bound{Limit: limit, Upper: true} }

func (b Bound) String() string {
	if b.Upper {
		return fmt.Sprint("≤ ", b.Limit)
	}
	return fmt.Sprint("≥ ", b.Limit)
}

func (b Bound) verdict(ratio float64) string {
	if b.Upper && ratio > b.Limit || !b.Upper && ratio < b.Limit {
		return "missed"
	}
	return "met"
}

// A Target is a ratio, and the bound that its median should keep.
type Target struct {
	Scenario, Name string
	Bound          Bound
	Ratios         []float64 // There is one for each round that measured both sides.
}

func (s *Sheet) writeTargets(b *strings.Builder) {
	if len(s.Targets) == 0 {
		return
	}
	t := newTable(table.Row{"Scenario", "Ratio", "Median", "Range", "Target", "Verdict"})
	for _, target := range s.Targets {
		median, err := stats.Median(target.Ratios)
		spread, verdict := "", "not measured"
		if err == nil {
			spread = number(slices.Min(target.Ratios)) + " to " + number(slices.Max(target.Ratios))
			verdict = target.Bound.verdict(median)
		}
		t.AppendRow(table.Row{target.Scenario, target.Name, cell(median, err == nil), spread, target.Bound, verdict})
	}
	fmt.Fprintf(b, "\n## Ratios beside their targets\n\n%s\n\n", t.RenderMarkdown())
	b.WriteString("Each round gives one ratio. A ratio to the baseline needs `-baseline`.\n")
}
