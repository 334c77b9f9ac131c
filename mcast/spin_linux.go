package mcast

import "time"

// Waking a sleeping core can cost more than a hop, so a Wait that expects an answer
// first polls for it. That is a loss where answers are slow, or where the core goes
// to a busy neighbour for a whole time slice. So spins must earn their time.
const (
	longestSpin = 300 * time.Microsecond
	// spinGain is what a spin that finds a datagram is taken to save.
	spinGain = 30 * time.Microsecond
	// Besides their gains, spins may waste one part in this many of the time.
	spinShare = 500
	// spinSavings bounds the waste that past gains can pay for.
	spinSavings = 2 * time.Millisecond
)

type spinBudget struct {
	left time.Duration
	asOf time.Time
}

func (b *spinBudget) allows(now time.Time) bool {
	b.left, b.asOf = min(b.left+now.Sub(b.asOf)/spinShare, spinSavings), now
	return b.left > 0
}

// settle accounts for a spin that took so long.
func (b *spinBudget) settle(took time.Duration, found bool) {
	if found && took <= longestSpin {
		b.left += spinGain
	} else {
		b.left -= took
	}
}
