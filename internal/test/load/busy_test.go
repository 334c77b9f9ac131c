package load

import (
	"fmt"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

var shapes = []struct{ streams, inFlight int }{{1, 4096}, {256, 1}, {1000, 2}}

// BenchmarkRequest counts the work of a terminal, two nodes and the upstream, without the seal and the kernel.
func BenchmarkRequest(b *testing.B) {
	for _, shape := range shapes {
		b.Run(fmt.Sprintf("%dx%d", shape.streams, shape.inFlight), func(b *testing.B) {
			r := newRig(b)
			t := r.newTerminal(shape.streams)
			t.keep(shape.inFlight)
			r.run(50 * time.Millisecond)
			replied, datagrams, bytes := t.replied, r.datagrams, r.bytes
			b.ReportAllocs()
			b.ResetTimer()
			r.await(time.Hour, "done", func() bool { return t.replied >= replied+b.N })
			b.ReportMetric(float64(r.datagrams-datagrams)/float64(t.replied-replied), "datagrams/op")
			b.ReportMetric(float64(r.bytes-bytes)/float64(t.replied-replied), "bytes/op")
		})
	}
}

func TestManyStreamsTakeFewMoreDatagramsThanOne(t *testing.T) {
	var one float64
	for _, shape := range shapes {
		r := newRig(t)
		desk := r.newTerminal(shape.streams)
		desk.keep(shape.inFlight)
		r.run(20 * time.Millisecond)
		replied, datagrams := desk.replied, r.datagrams
		r.run(50 * time.Millisecond)
		each := float64(r.datagrams-datagrams) / float64(desk.replied-replied)
		t.Logf("%+v: %.3f datagrams a request", shape, each)
		if one == 0 {
			one = each
		}
		if each > 1.25*one {
			t.Errorf("%+v takes %.3f datagrams a request, and one stream %.3f", shape, each, one)
		}
	}
}

func TestAQuietTerminalIsNotStuckBehindABusyOne(t *testing.T) {
	r := newRig(t)
	quiet, busy := r.newTerminal(1), r.newTerminal(1)
	alone := quiet.streams[0].latency()
	busy.keep(4096)
	rate := busy.rate()
	beside := quiet.streams[0].latency()
	t.Logf("%v alone, and %v beside %.0f requests a second", alone, beside, rate)
	// The primary handles four datagrams for each ten requests.
	if most := 10 / (4 * datagramCost.Seconds()); beside > 5*alone || rate < 0.9*most {
		t.Errorf("want at most 5 times as long, and 90%% of %.0f requests a second", most)
	}
}

func TestOnlyAQuietStreamMakesBusyOnesKeepTheirQueuesShort(t *testing.T) {
	r := newRig(t)
	quiet := r.newTerminal(1)
	var busy []*terminal
	for range 20 {
		busy = append(busy, r.newTerminal(1))
	}
	contended := 0
	r.onFrame = func(body []byte) {
		var f wire.Frame
		if f.Decode(body) && f.Contended {
			contended++
		}
	}
	for _, desk := range busy {
		desk.keep(4096)
	}
	r.run(300 * time.Millisecond)
	if contended > 0 {
		t.Fatalf("%d frames were marked as contended, with only busy streams", contended)
	}
	quiet.keep(1)
	r.await(time.Second, "contended", func() bool { return contended > 0 })
}

func TestASmallCallIsNotStuckBehindLargeBodies(t *testing.T) {
	r := newRig(t)
	desk := r.newTerminal(9)
	alone := desk.streams[0].latency()
	for _, s := range desk.streams[1:] {
		s.request.Body = bodies
		s.keep(2)
	}
	r.run(100 * time.Millisecond)
	before := desk.replied
	beside := desk.streams[0].latency()
	large := desk.replied - before - calls
	t.Logf("%v alone, and %v beside %d large bodies", alone, beside, large)
	if beside > 7*alone || large == 0 {
		t.Error("want at most 7 times as long, while large bodies pass")
	}
}

func TestSmallCallsDoNotStarveALargeBody(t *testing.T) {
	r := newRig(t)
	desk := r.newTerminal(4000)
	large := desk.streams[0]
	for _, s := range desk.streams[1:] {
		s.keep(2)
	}
	r.run(20 * time.Millisecond)
	large.request.Body = bodies
	large.send()
	r.await(100*time.Millisecond, "answered", func() bool { return large.inFlight == 0 })
}

func TestALittleLossCostsLittle(t *testing.T) {
	for _, shape := range shapes {
		r := newRig(t)
		desk := r.newTerminal(shape.streams)
		desk.keep(shape.inFlight)
		sound := desk.rate()
		r.loss = 0.01
		lossy := desk.rate()
		t.Logf("%+v: %.0f requests a second, and %.0f with 1%% lost", shape, sound, lossy)
		if lossy < 0.7*sound {
			t.Errorf("%+v keeps less than 70%% of its rate", shape)
		}
	}
}
