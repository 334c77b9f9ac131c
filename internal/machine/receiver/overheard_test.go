package receiver

import (
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A listener is a backup's connector, and a count of the facts that it has recorded.
type listener struct {
	*Connector
	facts int
}

func newListener() *listener {
	env, l := journalled().env, &listener{}
	env.Config.Limits.IdempotencyBytes = 256 << 20
	l.Connector = NewConnector(env, ConnectorOptions{}, time.Time{}, func(mono.Time, []byte) { l.facts++ })
	return l
}

func sale(n int) *wire.Request {
	return &wire.Request{Key: fmt.Append(nil, "sale-", n), Once: true, Fingerprint: 1}
}

func (l *listener) overhear(first, end int) {
	for n := first; n < end; n++ {
		l.Overhear(0, "till", &wire.StreamHeader{}, wire.Seq(n+1), sale(n))
	}
}

// retry returns what a new request under the sale's key would find.
func (l *listener) retry(n int) (use idempotency.Use, waits bool) {
	r := idempotency.Describe("", "till", wire.StreamID{1}, 1, sale(n))
	use, _ = l.keys.Look(r)
	return use, l.keyInFlux(r, use)
}

func TestOverheardKeysBecomeDoubtsAStepAtATime(t *testing.T) {
	const sales = 3 * doubtStep
	for name, step := range map[string]func(*listener){
		"the peer has restarted": func(l *listener) {
			l.DoubtOverheard(0)
			l.ForgetOverheard() // Its new process speaks only for itself.
			l.DoubtOrphans(0)
		},
		"the peer is gone": func(l *listener) { l.doubtStale(mono.Time(time.Second)) },
	} {
		l := newListener()
		l.overhear(0, sales)
		for steps := 1; steps <= 3; steps++ {
			step(l)
			if l.facts != steps*doubtStep {
				t.Fatalf("%s: %d doubts after %d steps", name, l.facts, steps)
			}
			for n := range sales {
				if use, waits := l.retry(n); waits == (use == idempotency.Doubtful) {
					t.Fatalf("%s: after %d steps, sale %d has use %d, and waits: %v", name, steps, n, use, waits)
				}
			}
		}
	}
}

// A recent request is the likeliest to be told of yet, and a doubt would keep its key from being freed.
func TestOldOverheardKeysMakeRoomForNewOnes(t *testing.T) {
	const extra = 10
	l := newListener()
	l.overhear(0, maxOverheard+extra)
	for n := range extra {
		old, _ := l.retry(n)
		recent, _ := l.retry(maxOverheard + n)
		if old != idempotency.Doubtful || recent != idempotency.Free {
			t.Fatalf("number %d: the old key has use %d, and the recent one %d", n, old, recent)
		}
	}
}
