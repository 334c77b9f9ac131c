package pathmtu

import (
	"cmp"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// tryEvery doubles with each try that gets no echo, and silentTries of them end a round.
	tryEvery    = 10 * time.Millisecond
	silentTries = 4
	// A path is narrow once so many tries of one round have had their smallest gauge
	// echoed, and none the size in use. Where three datagrams in ten are lost at random,
	// fewer than one round in ten million ends so.
	proof = 16
	// The sizes in between are tried from this many on.
	suspicion = 3
)

// steps are the MTUs of common links and tunnels, between the largest and the least.
var steps = [...]int{8900, 4000, 1500, 1450, 1400, 1280, 1000}

// A path is the way to one peer and back.
type path struct {
	Peer
	mtu     int // It is zero while full datagrams pass.
	round   round
	listed  bool // The sweep that is running has seen the peer.
	running bool // It is in Finder.running.
}

// A round tries whether the size in use still passes, and whether any larger one does.
type round struct {
	number  uint64 // It is zero before the first.
	started mono.Time
	tryAt   mono.Time
	over    bool

	tries   int
	silence int // So many tries have gone out since the smallest gauge was echoed.
	passed  int // So many have had their smallest gauge echoed.
	largest int // No larger gauge has been echoed.
}

func (p *path) isDue(now mono.Time, gap time.Duration) bool {
	return !p.running && (p.round.number == 0 || now.Sub(p.round.started) >= gap)
}

func (f *Finder) inUse(p *path) int { return min(cmp.Or(p.mtu, f.fullMTU()), f.fullMTU()) }

func (f *Finder) startRound(now mono.Time, p *path) {
	f.rounds++
	p.round = round{number: f.rounds, started: now, tryAt: now}
	f.run(p)
}

func (f *Finder) run(p *path) {
	if !p.running {
		p.running = true
		f.running = append(f.running, p)
	}
}

// advanceRounds returns when it must next be called.
func (f *Finder) advanceRounds(now mono.Time) mono.Time {
	next := mono.Never
	f.running = slices.DeleteFunc(f.running, func(p *path) bool {
		r := &p.round
		p.running = !r.over && (now < r.tryAt || r.silence < silentTries)
		if !p.running {
			return true
		}
		if now >= r.tryAt {
			f.try(p)
			r.tryAt = now.Add(tryEvery << r.silence)
			r.tries++
			r.silence++
		}
		next = min(next, r.tryAt)
		return false
	})
	return next
}

// try sends a healthy path one gauge, and others only while that is not echoed.
func (f *Finder) try(p *path) {
	r, full, inUse := &p.round, f.fullMTU(), f.inUse(p)
	gauge := func(mtu int) { f.send(p.Route, wire.KindGauge, wire.Gauge{Round: r.number, MTU: mtu, Limit: inUse}) }
	gauge(full)
	for _, mtu := range steps {
		if mtu < full && (mtu >= inUse || r.passed >= suspicion && mtu > r.largest) {
			gauge(mtu)
		}
	}
	if full > wire.MinMTU && (r.tries > 0 || inUse == wire.MinMTU) {
		gauge(wire.MinMTU)
	}
}

// onEcho starts another round after each change, whose gauges tell the peer of it.
func (f *Finder) onEcho(now mono.Time, p *path, mtu int) {
	r, inUse := &p.round, f.inUse(p)
	r.largest = max(r.largest, mtu)
	switch {
	case mtu > inUse && inUse < f.fullMTU():
		f.setMTU(p, mtu)
		f.startRound(now, p)
	case mtu >= inUse:
		r.over = true
	case mtu > wire.MinMTU || r.over || r.silence == 0:
	case r.passed+1 < proof:
		r.passed, r.silence = r.passed+1, 0
		r.tryAt = min(r.tryAt, now.Add(tryEvery))
		f.run(p) // The echo of a distant peer may come after the round has given up.
	default:
		f.allowance++ // This round was no waste, and other terminals may be waiting for theirs.
		f.setMTU(p, r.largest)
		f.startRound(now, p)
	}
}
