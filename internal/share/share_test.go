package share

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

func takeAll(l *Limit, terminal string) int {
	a := l.For(terminal)
	for a.Fits(1) {
		a.Add(1)
	}
	return a.Held()
}

func TestOneTerminalTakesMostAndEachNewcomerHalfOfTheRest(t *testing.T) {
	l := Count(16384)
	for i, want := range []int{16128, 128, 64, 32} {
		if got := takeAll(l, strconv.Itoa(i)); got != want {
			t.Errorf("terminal %d took %d, not %d", i, got, want)
		}
	}
	if list := l.AtShare(wire.LimitStreams); len(list) != 4 {
		t.Errorf("at their share: %v", list)
	}
}

func TestAnExcessHoldsBackOnlyItsTerminal(t *testing.T) {
	l := Count(100)
	hog := l.For("hog")
	takeAll(l, "hog")
	hog.Add(500)
	if got := takeAll(l, "other"); got != 12 {
		t.Errorf("the other terminal took %d", got)
	}
	hog.Add(-499)
	if hog.Fits(1) {
		t.Errorf("the hog may have more than %d", hog.Held())
	}
}

func TestWhatFitsNeverExceedsTheLimit(t *testing.T) {
	l, r := Bytes(1000), rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		a, n := l.For(strconv.Itoa(r.IntN(9))), r.IntN(400)
		if r.IntN(4) == 0 {
			a.Add(-min(n, a.Held()))
		} else if a.Fits(n) {
			a.Add(n)
		}
		if l.Used() > l.Max || l.counted != l.used {
			t.Fatalf("%d are used and %d counted, of %d", l.Used(), l.counted, l.Max)
		}
	}
}

func TestAnIdleAccountIsForgottenAndStaysOneAccount(t *testing.T) {
	l := Count(100)
	idle := l.For("desk")
	for i := range 10_000 {
		l.For(strconv.Itoa(i))
	}
	takeAll(l, "desk")
	if l.holdings.Len() > 100 || idle.Fits(1) {
		t.Errorf("%d terminals are remembered, and the old account holds %d", l.holdings.Len(), idle.Held())
	}
}

func TestANewcomerThatTakesAllItsRoomLeavesTheReserve(t *testing.T) {
	l := Count(16384)
	greedy, other := l.For("greedy"), l.For("other")
	greedy.Add(greedy.Room())
	if greedy.Fits(1) || other.Share() != l.Reserve {
		t.Errorf("one holds %d and leaves %d, want the reserve of %d", greedy.Held(), other.Share(), l.Reserve)
	}
}
