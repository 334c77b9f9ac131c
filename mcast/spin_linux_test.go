package mcast

import (
	"testing"
	"time"
)

// spinFor offers a spin every 200µs for ten seconds, and returns the share of the
// offers that were taken and of the time that went on spins.
func spinFor(outcome func(spin int) (took time.Duration, found bool)) (taken, spent float64) {
	const length, step = 10 * time.Second, 200 * time.Microsecond
	var b spinBudget
	var offers, spins int
	var total time.Duration
	for start, now := time.Now(), time.Duration(0); now < length; now += step {
		offers++
		if b.allows(start.Add(now)) {
			took, found := outcome(spins)
			b.settle(took, found)
			spins, total, now = spins+1, total+took, now+took
		}
	}
	return float64(spins) / float64(offers), float64(total) / float64(length)
}

func TestSpinsThatPayGoOn(t *testing.T) {
	taken, _ := spinFor(func(spin int) (time.Duration, bool) {
		if spin%20 == 0 {
			return longestSpin, false
		}
		return longestSpin / 4, true
	})
	if taken != 1 {
		t.Errorf("only %.3f of the spins were allowed", taken)
	}
}

func TestSpinsThatWasteAreRare(t *testing.T) {
	for name, outcome := range map[string]func(int) (time.Duration, bool){
		"slow answers":   func(int) (time.Duration, bool) { return longestSpin, false },
		"busy neighbour": func(int) (time.Duration, bool) { return 3 * time.Millisecond, true },
		"after good times": func(spin int) (time.Duration, bool) {
			if spin < 25_000 {
				return 0, true
			}
			return longestSpin, false
		},
	} {
		if _, spent := spinFor(outcome); spent == 0 || spent > 0.003 {
			t.Errorf("%s: %.4f of the time went on spins", name, spent)
		}
	}
}

func TestAWaitThatExpectsStillSleepsAndWakes(t *testing.T) {
	opts := on(t, "lo")
	in, out := join(t, group, opts), bind(t, loopback, opts)
	p := newPoller(t, in, 1)
	for delay := time.Duration(0); delay < 3*longestSpin; delay += longestSpin / 10 { // The delays end during the spin, and after it.
		p.spins = spinBudget{}
		p.SetDeadline(time.Now().Add(10 * time.Second))
		written := make(chan error, 1)
		time.AfterFunc(delay, func() { written <- out.Write([]Burst{one(group, "x")}) })
		p.Expect()
		if ready, expired := p.Wait(); ready != 1<<1 || expired || in.Read(NewBatch(4)) != 1 {
			t.Fatalf("a datagram after %v: ready %b, expired %v", delay, ready, expired)
		}
		check(t, <-written)
		began := time.Now()
		time.AfterFunc(delay, func() { p.SetDeadline(began) })
		p.Expect()
		if ready, expired := p.Wait(); ready != 0 || !expired || time.Since(began) > 5*time.Second {
			t.Fatalf("a deadline after %v: ready %b, expired %v after %v", delay, ready, expired, time.Since(began))
		}
		if p.overdue.Load() {
			t.Fatal("a deadline that has been reported would end later spins")
		}
	}
}
