package load

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Each host has a core, and spends its time on datagrams alone.
const (
	datagramCost = 2500 * time.Nanosecond // Sending or receiving one takes this long.
	wireDelay    = 15 * time.Microsecond
	turnReads    = 64
	socketHolds  = 1800
	beat         = 10 * time.Millisecond
	mtu          = 1500
)

type rig struct {
	testing.TB
	cfg  config.Config
	rand *rand.Rand
	now  mono.Time
	loss float64

	onFrame func(body []byte) // If set, it sees each frame that is sent.

	hosts    []*host
	nodes    [2]*node
	upstream *upstream
	epoch    wire.Epoch

	datagrams, bytes int // These count all but probes, their replies and beacons.
	spare            [][]byte
}

type packet struct {
	at       mono.Time
	datagram wire.Datagram
}

type host struct {
	machine.Machine
	env          machine.Env
	hears        []wire.Audience
	inbox        container.FIFO[packet]
	next, freeAt mono.Time
	stopped      bool
	datagram     wire.Datagram
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, rand: rand.New(rand.NewPCG(1, 1)), now: mono.Time(time.Hour), cfg: config.Config{
		Upstream: config.Upstream{StreamTimeout: 10 * time.Second},
		Limits:   config.Limits{Streams: 32768, QueueBytes: 256 << 20, IdempotencyBytes: 1 << 20},
	}}
	r.startUpstream()
	r.startNode(0)
	r.startNode(1)
	r.promote(0)
	return r
}

func (r *rig) addHost(hears ...wire.Audience) *host {
	h := &host{hears: hears, env: machine.Env{
		Config: &r.cfg, Self: machine.RandomID(r.rand), Rand: r.rand, Out: wire.NewOutbox(mtu - wire.IPOverhead),
	}}
	r.hosts = append(r.hosts, h)
	return h
}

func (h *host) due() mono.Time {
	switch {
	case h.stopped:
		return mono.Never
	case h.inbox.Len() > 0:
		return max(min(h.next, h.inbox.At(0).at), h.freeAt)
	}
	return max(h.next, h.freeAt)
}

// step gives the next host its turn, unless that is after end.
func (r *rig) step(end mono.Time) {
	var h *host
	at := end
	for _, other := range r.hosts {
		if due := other.due(); due < at {
			h, at = other, due
		}
	}
	r.now = max(r.now, at)
	if h == nil {
		return
	}
	read := 0
	for ; read < turnReads && h.inbox.Len() > 0 && h.inbox.At(0).at <= r.now; read++ {
		h.datagram = h.inbox.Pop().datagram
		r.spare = append(r.spare, h.datagram.Records)
		h.Receive(r.now, &h.datagram)
	}
	h.next = h.Advance(r.now)
	h.freeAt = r.now.Add(time.Duration(read)*datagramCost + time.Microsecond)
	for a := range wire.Audience(wire.Audiences) {
		for _, p := range h.env.Out.Packets(a) {
			h.freeAt = h.freeAt.Add(datagramCost)
			r.send(h, wire.Route{Audience: a, To: p.To}, p.Records)
		}
	}
	h.env.Out.Reset()
}

func (r *rig) send(from *host, route wire.Route, records wire.Records) {
	counted := r.bytes
	for rest := records; len(rest) > 0; {
		kind, body, _ := rest.Next()
		if kind != wire.KindProbe && kind != wire.KindProbeReply && kind != wire.KindBeacon {
			r.bytes += len(body)
		}
		if kind == wire.KindFrame && r.onFrame != nil {
			r.onFrame(body)
		}
	}
	if r.bytes > counted {
		r.datagrams++
	}
	for _, to := range r.hosts {
		hears := len(to.hears) > 0 && (to.hears[0] == route.Audience || to.hears[len(to.hears)-1] == route.Audience)
		if !hears || route.To != wire.Everyone && route.To != to.env.Self.Address() || to.inbox.Len() >= socketHolds || r.loss > 0 && r.rand.Float64() < r.loss {
			continue
		}
		var buf []byte
		if n := len(r.spare); n > 0 {
			buf, r.spare = r.spare[n-1][:0], r.spare[:n-1]
		}
		header := wire.Header{Route: route, Sender: from.env.Self, Terminal: from.env.Terminal}
		to.inbox.Push(packet{from.freeAt.Add(wireDelay), wire.Datagram{Header: header, Records: append(buf, records...)}})
	}
}

func (r *rig) run(d time.Duration) {
	for end := r.now.Add(d); r.now < end; {
		r.step(end)
	}
}

// await returns how long it took until done.
func (r *rig) await(limit time.Duration, what string, done func() bool) time.Duration {
	r.Helper()
	start := r.now
	for !done() {
		if r.now.Sub(start) >= limit {
			r.Fatalf("after %v, still not %s", limit, what)
		}
		r.step(start.Add(limit))
	}
	return r.now.Sub(start)
}

// traffic returns the bytes that are sent in each second of the next d.
func (r *rig) traffic(d time.Duration) int {
	before := r.bytes
	r.run(d)
	return int(float64(r.bytes-before) / d.Seconds())
}

func (h *host) kill() { h.stopped, h.hears = true, nil }

// A node is a relay, with the probes and beacons that a pair's machine would add.
type node struct {
	*host
	r      *rig
	relay  *relay.Relay
	epoch  wire.Epoch
	beatAt mono.Time
}

func (r *rig) startNode(i int) {
	n := &node{host: r.addHost(wire.Requests, wire.Confirms), r: r}
	n.Machine, n.relay = n, relay.New(n.env, relay.Options{})
	r.nodes[i] = n
}

func (r *rig) promote(i int) {
	n := r.nodes[i]
	r.epoch = r.epoch.Next(i)
	n.epoch, n.beatAt, n.next = r.epoch, 0, 0
	n.relay.SetEpoch(n.epoch)
}

func (n *node) Receive(now mono.Time, d *wire.Datagram) {
	for kind, body, ok := d.Records.Next(); ok; kind, body, ok = d.Records.Next() {
		n.relay.Record(now, &d.Header, kind, body)
	}
}

func (n *node) Advance(now mono.Time) mono.Time {
	if n.epoch == 0 {
		return n.relay.Advance(now)
	}
	if now >= n.beatAt {
		n.beatAt = now.Add(beat)
		n.env.Send(wire.Route{Audience: wire.Forwards}, wire.KindProbe, &wire.Probe{Epoch: n.epoch})
		n.env.Send(wire.Route{Audience: wire.Responses}, wire.KindBeacon, &wire.Beacon{Epoch: n.epoch, Upstream: !n.r.upstream.stopped})
	}
	return min(n.beatAt, n.relay.Advance(now))
}

// An upstream echoes each request, unless it is holding them.
type upstream struct {
	*host
	machine  *receiver.Machine
	holding  bool
	held     []receiver.Delivery
	delivery receiver.Delivery
}

func (r *rig) startUpstream() {
	u := &upstream{host: r.addHost(wire.Forwards)}
	u.Machine, u.machine = u, receiver.New(u.env, receiver.Options{})
	r.upstream = u
}

func (u *upstream) Receive(now mono.Time, d *wire.Datagram) { u.machine.Receive(now, d) }

func (u *upstream) Advance(now mono.Time) mono.Time {
	for d := &u.delivery; u.machine.Next(d); {
		if u.holding {
			u.held = append(u.held, *d)
		} else {
			u.machine.Answer(d.Stream, d.Seq, wire.Replied, d.Body)
		}
	}
	for u.machine.Ended.Len() > 0 {
		u.machine.Ended.Pop()
	}
	return u.machine.Advance(now)
}

func (u *upstream) release() {
	for _, d := range u.held {
		u.machine.Answer(d.Stream, d.Seq, wire.Replied, d.Body)
	}
	u.holding, u.held, u.next = false, nil, 0
}

func (u *upstream) streams() int { return u.machine.Counts().Streams }
