package clock

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const ms = mono.Time(time.Millisecond)

var origin = time.Unix(1_800_000_000, 0)

func TestADelayedReadingMakesADeadlineEarlyAndNeverLate(t *testing.T) {
	judge := Own(7, origin)
	var terminal Estimate
	if _, ok := terminal.After(0, time.Second); ok {
		t.Fatal("a clock that was never read gave a deadline")
	}
	left := func() time.Duration {
		deadline, _ := terminal.After(1000*ms, time.Second)
		return judge.Left(1000*ms, deadline)
	}
	for _, step := range []struct {
		delay mono.Time
		want  time.Duration
	}{{300 * ms, 700 * time.Millisecond}, {ms, 999 * time.Millisecond}, {500 * ms, 999 * time.Millisecond}} {
		terminal.Observe(0, 900*ms, judge.Read(900*ms-step.delay))
		if got := left(); got != step.want {
			t.Errorf("after a reading that was %v old, %v are left, want %v", time.Duration(step.delay), got, step.want)
		}
	}
}

func TestABackupJudgesNoLaterThanThePrimary(t *testing.T) {
	primary, backup := Own(7, origin), Own(8, origin.Add(-time.Hour))
	deadline, _ := primary.After(100*ms, time.Second)
	if left := backup.Left(100*ms, deadline); left >= 0 {
		t.Errorf("a deadline in an unknown clock has %v left", left)
	}
	backup.Observe(90*ms, 150*ms, primary.Read(100*ms))
	if left := backup.Left(100*ms, deadline); left != 990*time.Millisecond {
		t.Errorf("%v are left, want 990ms", left)
	}
}

func TestAClockThatIsPutBackIsFollowed(t *testing.T) {
	var e Estimate
	before, after := Own(0, origin), Own(0, origin.Add(-time.Hour))
	e.Observe(0, ms, before.Read(ms))
	e.Observe(0, 3000*ms, after.Read(3000*ms))
	if got, want := e.Read(3000*ms), after.Read(3000*ms); got != want {
		t.Errorf("it reads %v, want %v", got, want)
	}
}

func TestFarDeadlinesDoNotWrap(t *testing.T) {
	e := Own(0, origin)
	past, _ := e.After(ms, -1<<63)
	future, _ := e.After(ms, 1<<63-1)
	if e.Left(ms, past) >= 0 || e.Left(ms, future) < farthest || e.Left(ms, wire.Reading{Time: 1<<63 - 1}) != farthest {
		t.Errorf("the past has %v left, and the future %v", e.Left(ms, past), e.Left(ms, future))
	}
}
