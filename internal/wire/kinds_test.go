package wire

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Kinds are declared beside their records, so the compiler cannot see a clash.
func TestNoTwoKindsShareANumber(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	taken := map[string]string{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range regexp.MustCompile(`(\w+) +Kind = (\d+)`).FindAllStringSubmatch(string(source), -1) {
			if other, ok := taken[m[2]]; ok {
				t.Errorf("%s and %s are both %s", other, m[1], m[2])
			}
			taken[m[2]] = m[1]
		}
	}
	if taken["1"] != "KindFrame" {
		t.Fatalf("the declarations were not found: %v", taken)
	}
}
