package trace

import (
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

func steps(l *Log, q report.Query) (text string) {
	for _, s := range l.Find(q, 0, time.Time{}) {
		text += fmt.Sprint("#", s.Seq)
		for _, step := range s.Steps {
			text += fmt.Sprintf(" %s@%v+%v", step.Stage, step.Time.Sub(time.Time{}), step.Within)
		}
	}
	return text
}

func TestRangesKeepEachRequestsOwnStory(t *testing.T) {
	l, one, other := new(Log), &Trail{Stream: wire.StreamID{1}}, &Trail{Stream: wire.StreamID{2}}
	ms := mono.Time(time.Millisecond)
	l.Mark(0, one, Received, 0, 2)
	l.Mark(1*ms, other, Received, 0, 9)
	l.Mark(2*ms, one, Received, 2, 3)
	l.Mark(3*ms, one, Replied, 0, 1)
	l.Mark(3*ms, one, Rejected, 1, 2)
	l.Mark(4*ms, one, Replied, 2, 3)
	l.Mark(30*ms, one, Received, 3, 4)
	l.Key(one, 2, []byte("twice"))
	l.Key(other, 9, []byte("twice"))
	for seq, want := range []string{"", "#1 received@0s+2ms replied@3ms+0s", "#2 received@0s+2ms rejected@3ms+0s",
		"#3 received@0s+2ms replied@4ms+0s", "#4 received@30ms+0s", ""} {
		if got := steps(l, report.Query{Stream: one.Stream, Seq: uint64(seq)}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got, want := steps(l, report.Query{Key: []byte("twice")}), "#9 received@1ms+0s#2 received@0s+2ms rejected@3ms+0s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheOldestIsForgottenWithoutAllocating(t *testing.T) {
	l, quiet, busy, key := new(Log), &Trail{Stream: wire.StreamID{1}}, &Trail{Stream: wire.StreamID{2}}, []byte("other")
	l.Mark(0, quiet, Received, 0, 1)
	l.Key(quiet, 1, []byte("old"))
	if n := testing.AllocsPerRun(capacity, func() {
		l.Mark(0, busy, Received, 0, 1)
		l.Key(busy, 1, key)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
	// The place of its last range now holds another stream's, which must not grow.
	l.Mark(0, quiet, Received, 1, 2)
	got := steps(l, report.Query{Key: []byte("old")}) + steps(l, report.Query{Stream: quiet.Stream, Seq: 1}) + steps(l, report.Query{Stream: busy.Stream, Seq: 2})
	if got != "" || steps(l, report.Query{Stream: quiet.Stream, Seq: 2}) == "" {
		t.Errorf("it remembers %q", got)
	}
}
