package score

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Markdown returns the sheet with a table for each family.
func (s *Sheet) Markdown() string {
	var b strings.Builder
	b.WriteString("# Benchmark\n\n")
	writeList(&b, s.Setup)
	for rows := s.Rows; len(rows) > 0; {
		n := slices.IndexFunc(rows, func(r *Row) bool { return r.Family != rows[0].Family })
		if n < 0 {
			n = len(rows)
		}
		s.writeFamily(&b, rows[:n])
		rows = rows[n:]
	}
	s.writeTargets(&b)
	if len(s.Failures) > 0 {
		b.WriteString("\n## Failed trials\n\nNo figure above comes from these.\n\n")
		writeList(&b, s.Failures)
	}
	return b.String()
}

func (s *Sheet) writeFamily(b *strings.Builder, rows []*Row) {
	contenders := s.present(rows...)
	var rivals []string
	if contenders[0] == s.Contenders[0] {
		rivals = contenders[1:]
	}
	header := table.Row{"Scenario", "Measure"}
	for _, c := range contenders {
		header = append(header, c)
	}
	for _, c := range rivals {
		header = append(header, "÷ "+c)
	}
	t := newTable(header)

	var about []string
	for i, r := range rows {
		line := table.Row{"", r.label()}
		if i == 0 || rows[i-1].Scenario != r.Scenario {
			line[0] = r.Scenario
			about = append(about, fmt.Sprintf("`%s`: %s", r.Scenario, s.About[r.Scenario]))
		}
		for _, c := range contenders {
			line = append(line, cell(r.Value(c)))
		}
		ours, have := r.Value(contenders[0])
		for _, c := range rivals {
			theirs, both := r.Value(c)
			line = append(line, cell(ours/theirs, have && both && theirs != 0))
		}
		t.AppendRow(line)
	}
	fmt.Fprintf(b, "\n## %s\n\n%s\n\n", rows[0].Family, t.RenderMarkdown())
	writeList(b, about)
}

func newTable(header table.Row) table.Writer {
	t := table.NewWriter()
	t.Style().Markdown.PadContent = true
	t.AppendHeader(header)
	return t
}

func (m Measure) label() string {
	if m.Unit == "" {
		return m.Name
	}
	return m.Name + " (" + m.Unit + ")"
}

func writeList(b *strings.Builder, items []string) {
	for _, item := range items {
		fmt.Fprintln(b, "-", item)
	}
}

func cell(v float64, have bool) string {
	if !have {
		return ""
	}
	return number(v)
}

// number keeps three digits, or all those before the point.
func number(v float64) string {
	decimals := 0
	if v != math.Trunc(v) {
		decimals = min(3, max(0, 2-int(math.Floor(math.Log10(math.Abs(v))))))
	}
	return message.NewPrinter(language.English).Sprintf("%.*f", decimals, v)
}
