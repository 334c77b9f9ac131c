package demo

import (
	"strings"
	"testing"
)

func TestAuditFindsEachFault(t *testing.T) {
	for lines, want := range map[string]audit{
		"01 02 03":       {},
		"":               {lost: 3},
		"01 03":          {lost: 1},
		"01 02 02 03":    {duplicated: 1},
		"01 03 02":       {reordered: 1},
		"01 2 03":        {lost: 1, damaged: 1},
		"01 02 03 04 0x": {damaged: 2},
	} {
		got, err := auditLines(strings.NewReader(strings.ReplaceAll(lines, " ", "\n")), 3, 2)
		if err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", lines, got, err, want)
		}
	}
}
