package relay

import (
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestLagStaysKnownWhileAStreamIsFarBehind(t *testing.T) {
	const step, behind = 10 * time.Millisecond, 1000
	var r Relay
	var s stream
	o := &s.observed
	for seq := wire.Seq(1); seq < 5*behind; seq++ {
		now := mono.Time(0).Add(time.Duration(seq) * step)
		o.markIfLagging(now)
		o.received, o.receivedAt = seq, now
		s.confirmed = seq - min(seq, behind)
		r.endSamples(now, &s)
		if lag := now.Sub(o.sample.at); seq > behind && (lag < behind*step*9/10 || lag > behind*step) {
			t.Fatalf("at request %d the lag is %v, want just under %v", seq, lag, behind*step)
		}
		if o.later.Len() > 5*markShare {
			t.Fatalf("at request %d there are %d marks", seq, o.later.Len())
		}
	}
}
