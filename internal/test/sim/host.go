package sim

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// A party is what runs on a host: a machine, and a stand-in for its shell and user.
type party interface {
	machine.Machine
	// boot makes a new machine, as a process does when it starts.
	boot(env machine.Env, now mono.Time)
	// halt is told that the process has ended: with its host, if power is set.
	halt(power bool)
	// audit shows its data path to a.
	audit(a *queues.Audit)
}

// A host does for a party what the real loop does.
type host struct {
	w        *world
	name     string
	index    int
	hears    audiences
	party    party
	node     netip.AddrPort // Only a quorum's node has one.
	terminal wire.Terminal  // Only a terminal has one.

	up, paused bool
	run        int // It counts the process's starts and ends.
	salt       wire.Salt
	self       wire.Sender
	opener     *seal.Opener
	sealer     *seal.Sealer
	out        *wire.Outbox
	router     route.Router
	roster     wire.Roster
	inbox      []*datagram
	queued     [wire.Audiences]int
	turnAt     mono.Time
	buf        []byte

	origin mono.Time
	pace   float64       // Its clock runs at this rate.
	skew   time.Duration // Its wall clock is off by this much.
}

func (w *world) addHost(name string, p party, hears ...wire.Audience) *host {
	h := &host{w: w, name: name, index: len(w.hosts), party: p, turnAt: mono.Never,
		pace: pick(w, 1, 1, 0.9, 1.1), skew: pick(w, 0, time.Hour, -time.Hour)}
	for _, a := range hears {
		h.hears |= 1 << a
	}
	if w.plan.deadlines {
		h.pace = 1
	}
	w.hosts = append(w.hosts, h)
	return h
}

func (h *host) now() mono.Time { return mono.Time(float64(h.w.now-h.origin) * h.pace) }

func (h *host) wall() time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(h.w.now) + h.skew)
}

// keys returns what the host holds, which for a terminal with an issued key is that alone.
func (h *host) keys() seal.Keys {
	keys := h.w.keys
	if h.terminal.Issued() {
		keys = seal.Keys{}
	}
	if h.terminal.Name != "" {
		keys.Terminal = h.w.keys.Data.Send.Issue(h.terminal)
	}
	return keys
}

func (h *host) start() {
	w := h.w
	if h.up {
		return
	}
	w.logf("%s starts", h.name)
	h.up, h.paused, h.origin = true, false, w.now-1
	h.run++
	keys, salt := h.keys(), machine.RandomSalt(w.rand)
	h.opener, h.sealer = seal.NewOpener(w.cfg.Cluster, salt, keys), seal.NewSealer(w.cfg.Cluster, salt, keys)
	h.salt = salt
	h.self, h.out = keys.Self(salt), wire.NewOutbox(h.sealer.OutboxSize(w.cfg.Network.MTU))
	h.roster = nil
	h.router = route.New(w.cfg, h.node)
	h.sealer.Unicast = h.router.Unicast()
	h.party.boot(machine.Env{Config: w.cfg, Self: h.self, Terminal: h.terminal, Vouch: seal.NewNotary(keys).Vouch,
		Out: h.out, Roster: &h.roster, Rand: rand.New(rand.NewPCG(w.rand.Uint64(), 0))}, h.now())
	h.kick()
}

func (h *host) kill(power bool) {
	if h.up {
		h.w.logf("%s dies", h.name)
		h.party.halt(power)
		h.w.operators.died(h.name, power)
		h.up, h.inbox, h.queued, h.turnAt = false, nil, [wire.Audiences]int{}, mono.Never
		h.run++
	}
}

// retire ends a host with the run, so that its party can sum up.
func (h *host) retire() { h.kill(true) }

func (h *host) pause() {
	h.w.logf("%s pauses", h.name)
	h.paused = true
}

func (h *host) resume() {
	h.paused = false
	h.kick()
}

// after calls do within the present process, unless that ends first.
func (h *host) after(d time.Duration, do func()) {
	run := h.run
	h.w.after(d, func() {
		switch {
		case h.run != run || !h.up:
		case h.paused:
			h.after(5*time.Millisecond, do)
		default:
			do()
			h.kick()
		}
	})
}

// kick gives the host a turn after about the time that waking takes.
func (h *host) kick() { h.turnBy(h.w.now.Add(h.w.upTo(100 * time.Microsecond))) }

func (h *host) turnBy(at mono.Time) {
	if h.up {
		h.turnAt = min(h.turnAt, at)
	}
}

func (h *host) arrive(d *datagram) {
	switch {
	case !h.up:
	case h.queued[d.audience] >= h.w.plan.inbox:
		h.w.mark("socket overflow")
	default:
		h.queued[d.audience]++
		h.inbox = append(h.inbox, d)
		if len(h.inbox) == 1 {
			h.kick()
		}
	}
}

func (h *host) turn() {
	w := h.w
	h.turnAt = mono.Never
	if h.paused {
		return
	}
	now := h.now()
	batch := make([]wire.Datagram, 1)
	opened := &batch[0]
	for _, d := range h.inbox {
		h.buf = append(h.buf[:0], d.data...)
		opened.Source = address(d.from.index)
		switch verdict := h.opener.Open(now, h.buf, opened); verdict {
		case seal.Opened, seal.Replayed:
			h.router.Note(now, batch)
			if w.garble != nil && verdict == seal.Opened {
				w.garble(opened.Records)
			}
			w.hostile.learn(opened)
			h.party.Receive(now, opened)
		case seal.ForAnother:
		default:
			if w.hostile == nil || d.from != w.hostile.host {
				w.fail("%s found a datagram from %s %v", h.name, d.from.name, verdict)
			}
			w.mark("hostile datagram " + verdict.String())
		}
	}
	h.inbox, h.queued = h.inbox[:0], [wire.Audiences]int{}
	next := h.party.Advance(now)
	h.checkInvariants()
	for _, b := range h.sealer.Seal(h.out) {
		w.network.send(h, b)
	}
	if next != mono.Never {
		wait := time.Duration(float64(max(next.Sub(now), 0)) / h.pace)
		h.turnBy(w.now.Add(wait + time.Microsecond + w.upTo(500*time.Microsecond))) // Timers run late.
	}
}
