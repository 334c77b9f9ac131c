package sim

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
)

func TestIdleAndWaitingStreamsCostNoTrafficEach(t *testing.T) {
	const few, many = 16, 160
	for name, shape := range map[string]plan{"pair": {}, "connector": {connector: true}, "quorum": {quorum: 3, span: 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			fewIdle, fewWaiting := quietTraffic(t, shape, few)
			manyIdle, manyWaiting := quietTraffic(t, shape, many)
			// A poll and its receipt for each stream, once, would be 15,000 bytes.
			if max(manyIdle-fewIdle, manyWaiting-fewWaiting) > 5000 {
				t.Errorf("%d streams send %d bytes when idle and %d when waiting; %d streams send %d and %d",
					few, fewIdle, fewWaiting, many, manyIdle, manyWaiting)
			}
		})
	}
}

// quietTraffic returns the bytes that the data path sends while the streams are idle, and
// while each waits for an outcome after a failover. They must outlive both.
func quietTraffic(t *testing.T, p plan, streams int) (idle, waiting int) {
	w := &world{rand: rand.New(rand.NewPCG(1, 1)), Result: Result{Marks: map[string]int{}}}
	defer func() {
		if p := recover(); p != nil {
			t.Fatalf("at %v: %v", time.Duration(w.now), p)
		}
	}()
	p.terminals, p.streams, p.window, p.largest, p.inbox = 1, streams, 1, 16, 4000
	w.startCalm(p, time.Second)
	measure := func() int {
		w.pass(w.cfg.Upstream.StreamTimeout / 2)
		before := w.network.dataBytes
		w.pass(w.cfg.Upstream.StreamTimeout)
		return w.network.dataBytes - before
	}
	terminal := w.terminals[0]
	for _, u := range terminal.users {
		u.want(1)
	}
	idle = measure()

	w.plan.handling = 10_000 * time.Hour
	for _, u := range terminal.users {
		u.want(1)
	}
	w.pass(100 * time.Millisecond)
	for _, n := range w.nodes {
		if n.machine.Primary() && !p.connector { // A connector's calls would end with it.
			n.kill(false)
		}
	}
	w.awaitStablePrimary()
	waiting = measure()
	stillWaiting := 0
	for _, u := range terminal.users {
		if u.stream != nil && !u.stream.Fits(1, 0) {
			stillWaiting++
		}
	}
	// A connector finds a few requests late, and answers those.
	if expired := w.Marks["stream expired"]; expired > 0 || stillWaiting < streams*3/4 {
		w.fail("%d streams still wait, and %d have expired", stillWaiting, expired)
	}
	return idle, waiting
}

// startCalm starts a cluster with roomy limits and no faults, and waits for its primary.
func (w *world) startCalm(p plan, streamTimeout time.Duration) {
	p.delay, p.syncing = 200*time.Microsecond, time.Millisecond
	w.plan = p
	w.configure()
	w.cfg.Network.MTU, w.cfg.Upstream.StreamTimeout = 1500, streamTimeout
	w.cfg.Limits.Streams, w.cfg.Limits.QueueBytes = 1000, 256<<20
	if p.quorum > 0 {
		w.cfg.Quorum = config.Quorum{Ack: config.AckDisk, BacklogBytes: 1 << 30}
	}
	w.populate()
	w.mend()
	w.awaitStablePrimary()
}
