package facts

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

func TestABusyNodeGathersItsFactsForEachSync(t *testing.T) {
	s := Store{log: new(Log)}
	now, syncs := mono.Time(time.Hour), 0
	for turn := range 1000 {
		now = now.Add(time.Millisecond)
		s.Batch.Add([]byte("fact"))
		due, next := s.Due(now)
		if !due && (turn < syncBurst || next <= now || next.Sub(now) > syncEvery) {
			t.Fatalf("in turn %d, a fact waits for %v", turn, next.Sub(now))
		}
		if due {
			s.Batch.Cut()
			syncs++
		}
	}
	if most := syncBurst + int(time.Second/syncEvery) + 1; syncs > most {
		t.Errorf("%d syncs in a second; want at most %d", syncs, most)
	}
	s.Batch.Add(make([]byte, worthASync))
	if due, _ := s.Due(now); !due {
		t.Error("a large batch waits")
	}
	s.Batch.Cut()
	s.Batch.Add([]byte("fact"))
	s.log.copying = walk{left: make(Sets, 1)}
	for range 2 {
		if due, _ := s.Due(now); !due {
			t.Error("a compaction waits")
		}
	}
}
