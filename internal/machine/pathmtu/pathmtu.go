// Package pathmtu finds the paths that pass only small datagrams, and has both of
// their ends keep within what passes. It needs no ICMP, which is often filtered.
//
// A node is at one end of every path that carries large datagrams, so the nodes do
// the finding, a backup just as the primary. A [Finder] sends each peer a gauge of
// full size, which the peer echoes at that size. If only small gauges come back, time
// after time, it limits its outbox to the largest that did. Each gauge names that
// limit, and the [Echoer] in a terminal or the upstream applies it to its own outbox.
package pathmtu

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// limitLasts is how long a limit outlives the node that asked for it.
const limitLasts = 30 * time.Second

// An end is what both ends of a path do.
type end struct {
	env     machine.Env
	inner   machine.Machine
	headers int // An IP packet is so much larger than the size that the outbox takes.
}

func newEnd(env machine.Env, inner machine.Machine) end {
	e := end{env: env, inner: inner, headers: wire.IPOverhead}
	if env.Terminal.Name != "" {
		e.headers += len(env.Terminal.AppendTo(nil))
	}
	return e
}

// fullMTU is the size of the largest packet that this process sends.
func (e *end) fullMTU() int { return e.env.Out.Datagram() + e.headers }

// limit takes zero for no limit.
func (e *end) limit(route wire.Route, mtu int) { e.env.Out.Limit(route, max(mtu-e.headers, 0)) }

func (e *end) send(route wire.Route, kind wire.Kind, g wire.Gauge) {
	e.env.Out.AddFilled(route, kind, g.AppendTo(e.env.Out.Scratch()), g.MTU-e.headers)
}

// read returns the gauge or the echo in a datagram, unless that is merely overheard.
func (e *end) read(d *wire.Datagram) (kind wire.Kind, g wire.Gauge, ok bool) {
	kind, body, ok := d.Records.Next()
	return kind, g, ok && (d.To == e.env.Self.Address() || d.Audience == wire.Forwards) && g.Decode(body)
}

// An Echoer is a machine.Machine around a terminal's or the upstream's.
type Echoer struct {
	end
	audience wire.Audience
	asked    []request
}

// A request is the limit that one node has asked for.
type request struct {
	node  wire.Sender
	mtu   int
	until mono.Time
}

// NewEchoer wraps the machine of a party that sends to the given audience.
func NewEchoer(env machine.Env, audience wire.Audience, inner machine.Machine) *Echoer {
	return &Echoer{end: newEnd(env, inner), audience: audience}
}

// Receive implements machine.Machine.
func (e *Echoer) Receive(now mono.Time, d *wire.Datagram) {
	if !d.Records.IsGauge() {
		e.inner.Receive(now, d)
		return
	}
	kind, g, ok := e.read(d)
	if !ok || kind != wire.KindGauge {
		return
	}
	e.send(wire.Route{Audience: e.audience, To: d.Sender.Address()}, wire.KindGaugeEcho, g)
	e.asked = slices.DeleteFunc(e.asked, func(r request) bool { return r.node == d.Sender })
	if g.Limit < e.fullMTU() {
		e.asked = append(e.asked, request{d.Sender, g.Limit, now.Add(limitLasts)})
	}
	e.apply()
}

// apply takes the least of the limits, since any of the nodes may have to take over.
func (e *Echoer) apply() {
	mtu := e.fullMTU()
	for _, r := range e.asked {
		mtu = min(mtu, r.mtu)
	}
	e.limit(wire.Route{Audience: e.audience}, mtu)
}

// Advance implements machine.Machine.
func (e *Echoer) Advance(now mono.Time) mono.Time {
	for len(e.asked) > 0 && e.asked[0].until <= now {
		e.asked = e.asked[1:]
		e.apply()
	}
	return e.inner.Advance(now)
}
