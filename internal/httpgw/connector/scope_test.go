package connector

import (
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/textfile"
)

func TestNoTwoScopesGiveAServerTheSameKey(t *testing.T) {
	if plain, scoped := serverKey("", "sale-1"), serverKey("till-7", "sale-1"); plain != "sale-1" || scoped != "till-7/sale-1" {
		t.Fatalf("the keys are %q and %q", plain, scoped)
	}
	long, seen := strings.Repeat("k", 254), map[string]bool{}
	for _, scope := range []string{"a", "a/b", "a%2Fb", "a#", " a", strings.Repeat("é", 32)} {
		for _, key := range []string{"c", "b/c", long + "1", long + "2"} {
			got := serverKey(scope, key)
			if seen[got] || len(got) > 255 || !textfile.Printable(got) || strings.TrimSpace(got) != got {
				t.Errorf("%q and %q give %q", scope, key, got)
			}
			seen[got] = true
		}
	}
}
