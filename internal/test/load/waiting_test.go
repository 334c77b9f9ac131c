package load

import (
	"testing"
	"time"
)

const many = 16000

// quietTraffic is more bytes a second than a terminal should cause while nothing happens.
// One poll for each of many streams would be a thousand times as much.
const quietTraffic = 4000

// settled returns a terminal with many streams, each of which a census has covered.
func settled(t *testing.T) (*rig, *terminal) {
	r := newRig(t)
	desk := r.newTerminal(many)
	r.run(2500 * time.Millisecond)
	return r, desk
}

func (r *rig) wantQuiet(when string) {
	r.Helper()
	if bytes := r.traffic(5 * time.Second); bytes > quietTraffic {
		r.Errorf("%s, %d bytes are sent each second", when, bytes)
	}
}

func TestIdleStreamsLiveAndCostNothing(t *testing.T) {
	r, desk := settled(t)
	r.run(2 * r.cfg.Upstream.StreamTimeout)
	r.wantQuiet("with idle streams")
	for _, n := range r.nodes {
		if got := n.relay.Counts().Streams; got != many {
			t.Errorf("a node has %d streams", got)
		}
	}
	desk.sendEach()
	r.await(time.Second, "caught up", desk.caughtUp)
}

func TestStreamsThatComeAndGoCauseNoRecount(t *testing.T) {
	r, desk := settled(t)
	before := r.bytes
	const churned = 5000
	for range churned {
		s := desk.open()
		r.run(time.Millisecond / 2)
		s.send()
		r.run(time.Millisecond / 2)
		s.Close(r.now)
	}
	if each := (r.bytes - before) / churned; each > 1600 {
		t.Errorf("each took %d bytes", each)
	}
}

func TestWaitingStreamsCatchUpAfterAPause(t *testing.T) {
	for _, pause := range []time.Duration{100 * time.Millisecond, 8 * time.Second, time.Minute} {
		r, desk := settled(t)
		r.upstream.stopped = true
		desk.sendEach()
		r.run(pause)
		if pause > time.Second {
			r.wantQuiet("with the upstream paused")
		}
		r.upstream.stopped = false
		t.Log(r.await(200*time.Millisecond, "caught up", desk.caughtUp))
	}
}

func TestWaitingStreamsOutliveFailovers(t *testing.T) {
	for name, loss := range map[string]float64{"sound": 0, "lossy": 0.05} {
		t.Run(name, func(t *testing.T) {
			r, desk := settled(t)
			r.loss, r.upstream.holding = loss, true
			desk.sendEach()
			r.await(time.Second, "delivered", func() bool { return len(r.upstream.held) == many })
			r.nodes[0].kill()
			r.promote(1) // It has overheard the streams.
			r.run(time.Second)
			r.nodes[1].kill()
			r.upstream.release()
			r.run(50 * time.Millisecond)
			r.startNode(0)
			r.promote(0) // It knows none of them.
			t.Log(r.await(time.Second, "caught up", desk.caughtUp))
			if got := r.upstream.machine.Counts().Delivered; got != many {
				t.Errorf("%d requests ran", got)
			}
			r.loss = 0
			r.run(5 * time.Second)
			r.wantQuiet("after the failovers")
		})
	}
}

func TestAfterAFailoverRequestsGoBeforeIdleStreams(t *testing.T) {
	r, desk := settled(t)
	r.upstream.holding = true
	desk.streams[0].send()
	r.run(beat)
	idle := r.upstream.held[0].Stream
	r.upstream.release()
	r.run(beat)

	r.nodes[0].kill()
	desk.streams[many/2].send()
	if err := r.upstream.machine.Push(idle, []byte("news")); err != nil {
		t.Fatal(err)
	}
	r.run(50 * time.Millisecond)
	r.startNode(0)
	r.promote(0)
	t.Log(r.await(2*time.Millisecond, "answered", desk.caughtUp))
	t.Log(r.await(100*time.Millisecond, "told of the event", func() bool { return desk.events == 1 }))
}

func TestOnlyADeadTerminalsStreamsExpire(t *testing.T) {
	r, _ := settled(t)
	doomed := r.newTerminal(many)
	r.run(2500 * time.Millisecond)
	doomed.kill()
	timeout := r.cfg.Upstream.StreamTimeout
	r.wantQuiet("after a terminal's death")
	if got := r.nodes[0].relay.Counts().Streams; got != many {
		t.Errorf("after 5 keepalives, the primary has %d streams", got)
	}
	r.run(timeout - 6*time.Second)
	if got := r.upstream.streams(); got != 2*many {
		t.Errorf("before the timeout, the upstream has %d streams", got)
	}
	r.run(2 * time.Second)
	if got := r.upstream.streams(); got != many {
		t.Errorf("after the timeout, the upstream has %d streams", got)
	}
}

func TestAStreamWhoseCloseIsLostExpiresAlone(t *testing.T) {
	r, desk := settled(t)
	r.loss = 1
	desk.streams[0].Close(r.now)
	desk.next = 0
	r.await(time.Second, "given up", func() bool { return !desk.machine.Closing() })
	r.loss = 0
	r.run(4 * time.Second)
	r.wantQuiet("once the stream is struck off")
	r.run(3 * time.Second)
	if node, upstream := r.nodes[0].relay.Counts().Streams, r.upstream.streams(); node != many-1 || upstream != many-1 {
		t.Errorf("the primary has %d streams, and the upstream %d", node, upstream)
	}
}

func TestEveryStreamLearnsThatTheUpstreamRestarted(t *testing.T) {
	r, desk := settled(t)
	r.loss = 0.05
	r.upstream.kill()
	r.startUpstream()
	t.Log(r.await(10*time.Second, "refused", func() bool { return desk.refused == many }))
}

func TestStreamsThatFindNoRoomTakeTurnsToTry(t *testing.T) {
	r := newRig(t)
	r.cfg.Limits.QueueBytes = 8 << 20
	r.upstream.kill()
	r.startUpstream()
	desk := r.newTerminal(many)
	r.upstream.holding = true
	desk.sendEach()
	desk.sendEach()
	r.run(3 * time.Second)
	if r.upstream.machine.Counts().Repairs.Refused == 0 {
		t.Fatal("the upstream had room")
	}
	if bytes := r.traffic(time.Second); bytes > 250_000 {
		t.Errorf("%d bytes are sent each second", bytes)
	}
	r.upstream.release()
	t.Log(r.await(time.Second, "caught up", desk.caughtUp))
}

func TestOpensArePacedWhileNobodyAnswers(t *testing.T) {
	r := newRig(t)
	desk := r.newTerminal(0)
	r.upstream.stopped = true
	for range many {
		desk.open()
	}
	r.run(2 * time.Second)
	if bytes := r.traffic(2 * time.Second); bytes > 150_000 {
		t.Errorf("%d bytes are sent each second", bytes)
	}
	r.upstream.stopped = false
	t.Log(r.await(time.Second, "open", func() bool { return desk.opened == many }))
}
