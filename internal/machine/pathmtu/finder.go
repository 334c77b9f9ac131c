package pathmtu

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// A path is gauged this often, and sooner after it has lost frames.
	gaugeEvery = 2 * time.Second
	afterLoss  = 250 * time.Millisecond

	// Between two sweeps, at most so many terminals are gauged by routine, and as many
	// after a loss. A crowd of them therefore costs no more than a few hundred do.
	sweepEvery = 500 * time.Millisecond
	perSweep   = 64

	maxReported = 16
)

// A Peer is a process that a node exchanges frames with, or would as primary.
type Peer struct {
	Route  wire.Route
	Party  wire.Party
	Name   string
	Silent bool // It may be gone, so it keeps its limit and is sent nothing.
}

// Peers returns those that a node has at the given time.
type Peers func(now mono.Time) iter.Seq[Peer]

// A Finder is a machine.Machine around a node's.
type Finder struct {
	end
	peers Peers

	paths   container.Table[wire.Route, path]
	running []*path // These are in a round.
	rounds  uint64

	now, sweepAt mono.Time
	cursor       int // The next sweep starts at this path.
	allowance    int // So many more losses may start a terminal's round before then.
}

// NewFinder wraps a node's machine. It goes through peers twice a second.
func NewFinder(env machine.Env, peers Peers, inner machine.Machine) *Finder {
	f := &Finder{end: newEnd(env, inner), peers: peers}
	env.Out.OnLoss = f.onLoss
	return f
}

// Receive implements machine.Machine.
func (f *Finder) Receive(now mono.Time, d *wire.Datagram) {
	if !d.Records.IsGauge() {
		f.inner.Receive(now, d)
		return
	}
	back := wire.Route{Audience: d.Audience, To: d.Sender.Address()}
	switch kind, g, ok := f.read(d); {
	case !ok:
	case kind == wire.KindGauge:
		// The other node's limit is of no account, since this one finds its own.
		f.send(back, wire.KindGaugeEcho, g)
	default:
		if p := f.pathBack(back); p != nil && p.round.number == g.Round {
			f.onEcho(now, p, g.MTU)
		}
	}
}

// pathBack returns the path to a process that was heard on an audience, or nil.
func (f *Finder) pathBack(heard wire.Route) *path {
	if heard.Audience == wire.Requests {
		heard.Audience = wire.Responses
	}
	p := f.paths.Get(heard)
	if p == nil && heard.Audience == wire.Confirms {
		return f.paths.Get(wire.Route{Audience: wire.Forwards})
	}
	return p
}

func (f *Finder) onLoss(route wire.Route) {
	terminal := route.Audience == wire.Responses
	if terminal && f.allowance <= 0 {
		return
	}
	p := f.paths.Get(route)
	if p == nil && terminal { // A new terminal need not wait for the sweep.
		p = f.add(Peer{Route: route, Party: wire.PartyTerminal})
	}
	if p == nil || !p.isDue(f.now, afterLoss) {
		return
	}
	if terminal {
		f.allowance--
	}
	f.startRound(f.now, p)
}

func (f *Finder) add(peer Peer) *path {
	p := &path{Peer: peer}
	f.paths.Add(peer.Route, p)
	return p
}

// Advance implements machine.Machine.
func (f *Finder) Advance(now mono.Time) mono.Time {
	f.now = now
	next := f.inner.Advance(now)
	if now >= f.sweepAt {
		f.sweepAt, f.allowance = now.Add(sweepEvery), perSweep
		f.followPeers()
		f.startDueRounds(now)
	}
	if len(f.running) > 0 {
		next = min(next, f.advanceRounds(now))
	}
	return min(next, f.sweepAt)
}

// followPeers leaves a path for each peer, and no other.
func (f *Finder) followPeers() {
	for peer := range f.peers(f.now) {
		p := f.paths.Get(peer.Route)
		if p == nil {
			p = f.add(peer)
		}
		p.Peer, p.listed = peer, true
	}
	for i := f.paths.Len() - 1; i >= 0; i-- {
		p := f.paths.At(i)
		if !p.listed {
			f.setMTU(p, 0)
			p.round.over = true
			f.paths.Remove(p.Route)
		}
		p.listed = false
	}
}

func (f *Finder) startDueRounds(now mono.Time) {
	left, first := perSweep, f.cursor
	for i := range f.paths.Len() {
		at := (first + i) % f.paths.Len()
		p := f.paths.At(at)
		switch {
		case p.Silent || !p.isDue(now, gaugeEvery):
		case p.Party != wire.PartyTerminal:
			f.startRound(now, p)
		case left > 0:
			left, f.cursor = left-1, at
			f.startRound(now, p)
		}
	}
}

func (f *Finder) setMTU(p *path, mtu int) {
	if mtu >= f.fullMTU() {
		mtu = 0
	}
	p.mtu = mtu
	f.limit(p.Route, mtu)
	if p.Route.Audience == wire.Confirms { // It is the other node of a pair, which may overhear the responses.
		f.limit(wire.Route{Audience: wire.Responses}, mtu)
	}
}

// Narrow returns the first few paths that do not carry full datagrams, terminals last.
func (f *Finder) Narrow() (list []report.NarrowPath) {
	var narrow []*path
	for p := range f.paths.All() {
		if p.mtu != 0 && !p.Silent {
			narrow = append(narrow, p)
		}
	}
	slices.SortFunc(narrow, func(a, b *path) int { return cmp.Or(cmp.Compare(a.Party, b.Party), cmp.Compare(a.Name, b.Name)) })
	for _, p := range narrow {
		list = append(list, report.NarrowPath{Peer: p.title(), MTU: p.mtu})
	}
	list = slices.Compact(list)
	return list[:min(len(list), maxReported)]
}

func (p *Peer) title() string {
	switch {
	case p.Party == wire.PartyUpstream:
		return "the upstream"
	case p.Party == wire.PartyMember:
		return "node " + p.Name
	case p.Name == "":
		return "a new terminal"
	}
	return "terminal " + p.Name
}
