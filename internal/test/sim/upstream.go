package sim

import (
	"fmt"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/share"
	"github.com/understudy-ha/understudy/internal/wire"
)

type upstreamParty struct {
	*host
	machine              *receiver.Machine
	process              machine.Machine // It is the presence layer, around the machine.
	running, mostRunning int
	volume
	downAt       mono.Time
	crashed      bool // It has crashed at some time, with a journal.
	lossAccepted bool // An operator has accepted the loss of a journal.
}

func newUpstream(w *world) *upstreamParty {
	u := &upstreamParty{}
	u.host = w.addHost("upstream", u, wire.Forwards)
	u.owner, w.ledger = u.host, ledger{}
	w.tries = map[wire.StreamID]*try{}
	return u
}

func (u *upstreamParty) boot(env machine.Env, _ mono.Time) {
	u.machine, u.running = receiver.New(env, receiver.Options{Streams: share.UpstreamStreams(env.Config), OneAtATime: u.w.plan.oneAtATime, Journal: u.w.plan.journal, Origin: u.wall(), AwaitVerdict: true}), 0
	u.process = u.present(env, wire.PartyUpstream, wire.Confirms, u.machine)
	if u.w.plan.journal {
		u.restore()
	}
}

func (u *upstreamParty) halt(power bool) {
	c := u.machine.Counts()
	u.w.Marks["stale forward"] += int(c.Stale)
	u.w.Marks["open refused"] += int(c.Refused)
	u.downAt = u.w.now
	if u.w.plan.journal {
		u.stopJournal(power)
	} else if !u.w.replicated() {
		u.forgetAll()
	}
}

func (u *upstreamParty) forgetAll() {
	for _, a := range u.w.ledger {
		a.forget()
	}
}

func (u *upstreamParty) Receive(now mono.Time, d *wire.Datagram) { u.process.Receive(now, d) }

func (u *upstreamParty) Advance(now mono.Time) mono.Time {
	w, m := u.w, u.machine
	for d := new(receiver.Delivery); m.Next(d); d = new(receiver.Delivery) {
		if d.Once {
			w.runSale(serving{m, u.host}, d)
			continue
		}
		a := w.checkDelivery(d)
		u.running++
		u.mostRunning = max(u.mostRunning, u.running)
		if w.plan.handling == 0 {
			u.answer(a, d)
		} else {
			u.after(w.upTo(w.plan.handling), func() { u.answer(a, d) })
		}
	}
	next := u.process.Advance(now)
	u.submit(&m.Batch, m.Durable)
	for m.Ended.Len() > 0 {
		if m.Ended.Pop().Ending() == receiver.Expired {
			w.mark("stream expired")
		}
	}
	w.checkMemory(u.name, m.Counts().Bytes)
	return next
}

func (u *upstreamParty) answer(a *account, d *receiver.Delivery) {
	w, e := u.w, &a.requests[d.Stream.Number(d.Seq)-1]
	if !w.isEdition(d.Body, e.body) {
		w.fail("the body of request %d of %s changed while the handler held it", d.Seq, a.terminal)
	}
	// Pushed first, so that the stream's last outcome comes after every event.
	event := w.body()
	if w.plan.journal { // Some may be lost in a crash, so each must be told from the rest.
		event = fmt.Append(nil, a.pushed+1)
	}
	if w.chance(w.plan.events) && u.machine.Push(d.Stream, event) == nil {
		a.events = append(a.events, event)
		a.pushed++
	}
	given := answer{pick(w, wire.Replied, wire.Replied, wire.Replied, wire.Replied, wire.Rejected, wire.Unknown), w.body()}
	e.answers = append(e.answers, given)
	u.machine.Answer(d.Stream, d.Seq, given.kind, given.body)
	u.running--
}

func (u *upstreamParty) leaked() string {
	if c := u.machine.Counts(); c.Streams != 0 || c.Bytes != 0 && !u.w.plan.named {
		return fmt.Sprintf("the upstream still holds %d streams and %d bytes", c.Streams, c.Bytes)
	}
	return ""
}
