package score

import (
	"bytes"
	"image/png"
	"strings"
	"testing"
)

func sheet() *Sheet {
	s := NewSheet([]string{"ours", "theirs", "absent"})
	rate, gap := Measure{Name: "rate", Unit: "/s", Chart: true}, Measure{Name: "gap", Max: true}
	for _, v := range []float64{9000, 1000, 2000} {
		s.Add("speed", "flat-out", "theirs", rate, 2*v)
		s.Add("speed", "flat-out", "ours", rate, v)
		s.Add("speed", "flat-out", "ours", gap, v/7000)
	}
	return s
}

func TestTableHasMediansMaximaAndRatios(t *testing.T) {
	got := strings.Join(strings.Fields(sheet().Markdown()), " ")
	for _, want := range []string{
		"| Scenario | Measure | ours | theirs | ÷ theirs |",
		"| flat-out | rate (/s) | 2,000 | 4,000 | 0.500 |",
		"| | gap | 1.29 | | |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

func TestTargetsAreJudgedByTheirMedians(t *testing.T) {
	s := sheet()
	ratios := []float64{4, 1, 2}
	s.Targets = []Target{
		{"a", "enough", AtLeast(2), ratios}, {"b", "too little", AtLeast(3), ratios},
		{"c", "low enough", AtMost(2), ratios}, {"d", "too much", AtMost(1.5), ratios},
		{"e", "absent", AtMost(1), nil},
	}
	got := strings.Join(strings.Fields(s.Markdown()), " ")
	for _, want := range []string{
		"| a | enough | 2 | 1 to 4 | ≥ 2 | met |", "| ≥ 3 | missed |", "| ≤ 2 | met |", "| ≤ 1.5 | missed |",
		"| e | absent | | | ≤ 1 | not measured |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

func TestChartIsAPicture(t *testing.T) {
	for _, s := range []*Sheet{sheet(), NewSheet(nil)} {
		var b bytes.Buffer
		if err := s.Chart(&b); err != nil {
			t.Fatal(err)
		}
		if _, err := png.Decode(&b); err != nil {
			t.Error(err)
		}
	}
}
