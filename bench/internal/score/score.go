// Package score gathers a run's figures, and writes them as tables and a chart.
package score

import (
	"slices"

	"github.com/montanaflynn/stats"
)

// A Measure names a figure and says how to read it.
type Measure struct {
	Name, Unit string
	Max        bool `json:",omitempty"` // Its samples are summed up by their maximum, not their median.
	Chart      bool `json:"-"`
}

// A Row holds one measure of one scenario.
type Row struct {
	Family, Scenario string
	Measure
	Samples map[string][]float64 // It is indexed by contender.
}

// Value sums up a contender's samples, if it has any.
func (r *Row) Value(contender string) (float64, bool) {
	summary := stats.Median
	if r.Max {
		summary = stats.Max
	}
	v, err := summary(r.Samples[contender])
	return v, err == nil
}

// A Sheet is the outcome of a run.
type Sheet struct {
	Version    int
	Setup      []string // It names the command, the machine, and what was tuned.
	Contenders []string // Ratios set the first against each of the others.
	About      map[string]string
	Rows       []*Row
	Targets    []Target
	Failures   []string
}

// NewSheet returns an empty sheet.
func NewSheet(contenders []string) *Sheet {
	return &Sheet{Version: 2, Contenders: contenders, About: map[string]string{}}
}

// Add records one sample. A scenario's rows stay together, in order of first use.
func (s *Sheet) Add(family, scenario, contender string, m Measure, value float64) {
	at := len(s.Rows)
	for i, r := range s.Rows {
		if r.Scenario != scenario {
			continue
		}
		if r.Measure == m {
			r.Samples[contender] = append(r.Samples[contender], value)
			return
		}
		at = i + 1
	}
	s.Rows = slices.Insert(s.Rows, at, &Row{family, scenario, m, map[string][]float64{contender: {value}}})
}

// present returns the contenders that have a sample in any of the rows.
func (s *Sheet) present(rows ...*Row) []string {
	return slices.DeleteFunc(slices.Clone(s.Contenders), func(c string) bool {
		return !slices.ContainsFunc(rows, func(r *Row) bool { return len(r.Samples[c]) > 0 })
	})
}
