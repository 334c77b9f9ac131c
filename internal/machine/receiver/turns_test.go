package receiver

import (
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// takeTurns returns the index of the stream that starts each request. The streams have so
// many requests waiting, and each request takes step.
func takeTurns(step time.Duration, waiting ...wire.Seq) (order []int) {
	var t turns
	var now mono.Time
	var streams []*Stream
	for _, n := range waiting {
		s := &Stream{mayStart: n}
		streams = append(streams, s)
		t.push(now, s)
	}
	for t.len() > 0 {
		s := t.pop(now)
		order = append(order, slices.Index(streams, s))
		s.started++
		if s.started < s.mayStart {
			t.push(now, s)
		}
		now = now.Add(step)
	}
	return order
}

func TestBackloggedStreamsTakeRunsThatASlowHandlerCutsShort(t *testing.T) {
	for step, run := range map[time.Duration]int{0: runRequests, runTime / 10: 11, runTime: 2} {
		order := takeTurns(step, 2*runRequests, 2*runRequests, 2*runRequests)
		for i, stream := range order[:6*run] {
			if want := i / run % 3; stream != want {
				t.Fatalf("at %v a request, turn %d went to stream %d; want %d", step, i, stream, want)
			}
		}
	}
}

func TestRunsDoNotDelayAStreamWithFewRequests(t *testing.T) {
	got := takeTurns(0, runRequests, runRequests, 3)[:9]
	if want := []int{0, 0, 2, 0, 0, 2, 0, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("the turns went to %v; want %v", got, want)
	}
}
