package receiver

import (
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// takeTurns returns the index of the stream that starts each request. The streams have so
// many requests waiting, and each request takes step. The pace has been brisk so far.
func takeTurns(step time.Duration, waiting ...wire.Seq) (order []int) {
	t := turns{brisk: true}
	var now mono.Time
	var streams []*Stream
	for _, n := range waiting {
		s := &Stream{mayStart: n}
		streams = append(streams, s)
		t.push(s)
	}
	for t.len() > 0 {
		s := t.pop(now)
		order = append(order, slices.Index(streams, s))
		s.started++
		if s.started < s.mayStart {
			t.push(s)
		}
		now = now.Add(step)
	}
	return order
}

func TestBackloggedStreamsTakeRunsAtABriskPace(t *testing.T) {
	for i, stream := range takeTurns(briskEvery/2, 2*runRequests, 2*runRequests, 2*runRequests) {
		if want := i / runRequests % 3; stream != want {
			t.Fatalf("request %d was of stream %d; want %d", i, stream, want)
		}
	}
}

func TestRunsDoNotDelayAStreamWithFewRequests(t *testing.T) {
	got := takeTurns(0, runRequests, runRequests, 2)[:11]
	if want := []int{0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 0}; !slices.Equal(got, want) {
		t.Errorf("the streams went in the order %v; want %v", got, want)
	}
}

func TestASlowHandlerGetsOneRequestOfEachStreamInTurn(t *testing.T) {
	got := takeTurns(paceSpan, runRequests, runRequests, 3)[:10]
	if want := []int{0, 0, 1, 2, 0, 1, 2, 0, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("the streams went in the order %v; want %v", got, want)
	}
}
