package sim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A terminalParty is a terminal and the program that uses it.
type terminalParty struct {
	*host
	machine *sender.Machine
	process machine.Machine // It is the presence layer, around the machine.
	users   []*user
	resumer *resumer // It is nil unless the plan has names.
	till    till
	quota   int // So many requests are still to be sent.
	closing bool
	// A greedy terminal has more streams than any limit allows it. While it hoards, it reads nothing.
	greedy, hoarding bool
}

// A user works one stream, and opens another if that is lost.
type user struct {
	t       *terminalParty
	stream  *sender.Stream
	account *account
	backlog [][]byte // These bodies wait for room in the window.
	read    wire.Seq
	acked   wire.Seq
	busy    bool // A step is scheduled.
}

func newTerminal(w *world, name string) *terminalParty {
	t := &terminalParty{quota: w.plan.requests}
	t.host = w.addHost(name, t, wire.Responses)
	t.terminal = wire.NewTerminal(name, wire.Generation(len(w.hosts)%2))
	t.till.t = t
	if w.plan.named {
		t.resumer = newResumer(t)
	}
	return t
}

func (t *terminalParty) boot(env machine.Env, _ mono.Time) {
	t.machine, t.users = sender.New(env, route.NewFinder(env.Config)), nil
	t.process = t.present(env, wire.PartyTerminal, wire.Requests, t.machine)
	for range t.w.plan.streams {
		t.users = append(t.users, &user{t: t})
	}
	t.after(0, t.demand)
	if t.w.plan.tills && !t.greedy {
		t.till.boot()
	}
	if t.resumer != nil {
		t.resumer.boot()
	}
}

func (t *terminalParty) halt(bool) {}

func (t *terminalParty) Receive(now mono.Time, d *wire.Datagram) { t.process.Receive(now, d) }

func (t *terminalParty) Advance(now mono.Time) mono.Time { return t.process.Advance(now) }

// demand spreads the terminal's requests over the storm, in bursts.
func (t *terminalParty) demand() {
	w := t.w
	if t.quota == 0 || t.closing {
		return
	}
	const bursts = 20
	n := min(t.quota, 1+w.rand.IntN(2*w.plan.requests/bursts+1))
	t.quota -= n
	pick(w, t.users...).want(n)
	t.after(w.upTo(4*w.plan.storm/bursts), t.demand)
}

// finish asks for one more request on each stream, which must get through
// whatever the storm has left behind.
func (t *terminalParty) finish() {
	t.closing = true
	for _, u := range t.users {
		u.want(1)
	}
}

func (t *terminalParty) unfinished() string {
	for _, u := range t.users {
		if u.stream != nil {
			return fmt.Sprintf("%s has the outcomes of %d of %d requests on a stream in state %d, with %d more to send",
				t.name, u.read, len(u.account.requests), u.stream.State(), len(u.backlog))
		}
		if len(u.backlog) > 0 {
			return t.name + " cannot open a stream"
		}
	}
	if t.resumer != nil {
		return cmp.Or(t.resumer.unfinished(), t.till.unfinished())
	}
	return t.till.unfinished()
}

func (u *user) want(n int) {
	for range n {
		u.backlog = append(u.backlog, u.t.w.body())
	}
	u.soon()
}

func (u *user) soon() {
	w := u.t.w
	if u.busy {
		return
	}
	var wait time.Duration
	if w.plan.lazyReaders && w.storm || u.stream == nil {
		wait = w.upTo(50 * time.Millisecond)
	}
	u.busy = true
	u.t.after(wait, u.step)
}

func (u *user) step() {
	t, w, now := u.t, u.t.w, u.t.now()
	u.busy = false
	if u.stream == nil {
		if len(u.backlog) > 0 {
			// With a short timeout, a pause or a cut may rightly cost the stream.
			brief, open := w.cfg.Upstream.StreamTimeout < time.Second, t.machine.Open
			u.account = &account{terminal: t.name, mayBeLost: brief, mayBeForgotten: brief, handOver: !t.greedy && w.chance(w.plan.handOver)}
			if w.backend == inService && !u.account.handOver && w.majorityInDoubt() { // The next primary ends it, if its open is in the log by then.
				u.account.mayBeLost = true
			}
			if u.account.handOver {
				open = t.machine.HandOver
			}
			u.stream, u.read, u.acked = open(now, w.plan.window, u.soon), 0, 0
			w.ledger[u.stream.ID()] = u.account
		}
		return
	}
	if !t.hoarding {
		u.receive(now)
	}
	s, a := u.stream, u.account
	for s.State() == sender.Open && len(u.backlog) > 0 && s.Fits(1, len(u.backlog[0])) {
		a.requests = append(a.requests, entry{body: u.backlog[0], stop: w.operators.stop(t.name), planned: w.plannedWork, outage: w.outage()})
		if s.NextSeq() != wire.Seq(len(a.requests)) {
			w.fail("%s numbered its request %d as %d", t.name, len(a.requests), s.NextSeq())
		}
		s.Send(&wire.Request{Body: u.backlog[0]})
		u.backlog = u.backlog[1:]
		if inFlight := len(a.requests) - int(u.acked); inFlight > w.plan.window {
			w.fail("%s numbered a request without room: %d are in flight, in a window of %d", t.name, inFlight, w.plan.window)
		}
	}
	// Streams are closed when idle, so that a limit on their number starves nobody.
	idle := s.State() == sender.Open && len(u.backlog) == 0 && int(u.read) == len(a.requests)
	awaitsEvents := len(a.events) > 0 && a.pushed > a.doubtfulEvents && !a.handOver && !a.rerun && !a.mayBeUndone
	if idle && awaitsEvents && len(a.events) > a.lateEvents {
		w.fail("%s has all its outcomes, but not the events pushed before them", t.name)
	}
	if s.State() == sender.Refused || idle && !awaitsEvents && (t.closing || w.chance(0.05)) {
		s.Close(now)
		u.stream = nil
		u.soon()
	}
}

func (u *user) receive(now mono.Time) {
	w := u.t.w
	for kind, seq, body, ok := u.stream.Read(); ok; kind, seq, body, ok = u.stream.Read() {
		if kind == wire.Event {
			w.checkEvent(u.account, body)
			continue
		}
		u.read++
		if seq != u.read || int(seq) > len(u.account.requests) {
			w.fail("%s got outcome %d in place of %d, of %d", u.t.name, seq, u.read, len(u.account.requests))
		}
		w.checkOutcome(u.account, seq, kind, body)
	}
	u.stream.Acknowledge(now)
	u.acked = u.read
}
