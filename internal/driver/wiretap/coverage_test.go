package wiretap

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

func TestATapSaysWhatItMissedAndWhatItRepeats(t *testing.T) {
	var got []string
	k := Decoder{Line: func(what string, fields ...slog.Attr) {
		fields = slices.DeleteFunc(fields, func(a slog.Attr) bool { return strings.Contains("terminal stream bytes", a.Key) })
		got = append(got, fmt.Sprint(what, fields))
	}}
	for _, seq := range []wire.Seq{5, 6, 10, 8, 8, 6, 7, 4, 11} {
		k.segment(wire.Requests, &wire.Segment{First: seq, Data: []byte{0, 1, byte(wire.Run)}})
	}
	want := []string{"request[seq=5]", "request[seq=6]", "missed[seq=7 through=9]", "request[seq=10]", "request[seq=8 late=true]",
		"request[seq=8 repeat=true]", "request[seq=6 repeat=true]", "request[seq=7 late=true]", "request[seq=4 late=true]", "request[seq=11]"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
