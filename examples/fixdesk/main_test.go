package main

import (
	"strings"
	"testing"
)

func TestTheDeskBooksEachFillOnce(t *testing.T) {
	var out strings.Builder
	if err := show(t.Context(), &out); err != nil || !strings.Contains(out.String(), "the venue ran 300 and the desk booked 300") {
		t.Fatalf("%v\n%s", err, &out)
	}
}
