package sim

import (
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A resumer delivers one file on a named stream, through its own deaths and the
// upstream's. All its streams share one account.
type resumer struct {
	t       *terminalParty
	account *account
	// Only the checks may use these, which cover all its lives.
	outcomes  wire.Seq
	events    int
	hasSent   bool
	forgotten bool // A journal was lost after it had sent.

	stream    *sender.Stream
	left      []*sender.Stream // They are open, and never read again.
	sent      wire.Seq         // It is valid once the stream has begun.
	read      wire.Seq
	lastEvent int
	begun     bool
	busy      bool
}

func newResumer(t *terminalParty) *resumer {
	r := &resumer{t: t, account: &account{terminal: t.name, named: true}}
	for range t.w.plan.requests {
		r.account.requests = append(r.account.requests, entry{body: t.w.body()})
	}
	return r
}

// startAgain gives the resumer a new file under the same name.
func (r *resumer) startAgain() {
	t := r.t
	for _, s := range append(r.left, r.stream) {
		if s != nil {
			s.Close(t.now())
		}
	}
	*r = *newResumer(t)
	r.soon()
}

func (r *resumer) boot() {
	r.stream, r.left, r.busy = nil, nil, false
	r.soon()
}

func (r *resumer) soon() {
	if w := r.t.w; !r.busy {
		r.busy = true
		r.t.after(w.upTo(pick(w, time.Millisecond, 30*time.Millisecond)), r.step)
	}
}

func (r *resumer) done() bool { return int(r.outcomes) == len(r.account.requests) }

func (r *resumer) unfinished() string {
	if r.done() && r.stream == nil {
		return ""
	}
	return fmt.Sprintf("%s's named stream has %d of %d outcomes", r.t.name, r.outcomes, len(r.account.requests))
}

func (r *resumer) step() {
	t, w, s := r.t, r.t.w, r.stream
	r.busy = false
	switch {
	case s == nil && r.done():
	case s == nil, s.State() == sender.Open && w.storm && w.chance(0.05): // The old one is left to be fenced.
		if s != nil {
			r.left = append(r.left, s)
		}
		r.stream, r.begun, r.lastEvent = t.machine.Resume(t.now(), t.name, w.plan.window, r.soon), false, 0
		w.ledger[r.stream.ID()] = r.account
	case s.State() == sender.Refused, s.State() == sender.Open && r.work():
		if why := s.Refusal(); why.Code == wire.RefusedFenced || why.Cause == wire.CauseFenced {
			w.fail("%s's latest stream was fenced by an earlier one", t.name)
		}
		if w.plan.quorum > 0 && r.done() {
			w.mark("file delivered through a quorum")
		}
		if s.Refusal().Cause == wire.CauseJournalReplaced {
			w.mark("claim refused for a lost journal")
		}
		if s.Refusal().Code == wire.RefusedStreams { // Its own may be what takes up the limit.
			for _, old := range r.left {
				old.Close(t.now())
			}
			r.left = nil
		}
		s.Close(t.now())
		r.stream = nil
		r.soon()
	}
}

// work reports whether the file is through.
func (r *resumer) work() bool {
	w, s, a := r.t.w, r.stream, r.account
	if c := s.Claimed(); !r.begun {
		r.begun, r.sent, r.read = true, c.Next-1, c.Next-1-c.Unread
		if a.mayBeUndone {
			r.outcomes = min(r.outcomes, r.sent)
		}
		if r.sent < r.outcomes || r.read > r.outcomes || r.sent > 0 && string(c.LastKey) != fmt.Sprint(r.sent) {
			w.fail("%s had read %d outcomes, and resumed at %+v", a.terminal, r.outcomes, c)
		}
		if len(r.left) > 0 {
			w.mark("name taken from a live stream")
		}
		w.Marks["inherited outcome"] += int(c.Unread)
	}
	s.Acknowledge(r.t.now())
	for kind, seq, body, ok := s.Read(); ok; kind, seq, body, ok = s.Read() {
		r.soon()
		if kind == wire.Event {
			r.checkEvent(body)
			continue
		}
		r.read++
		if seq != r.read || seq > r.sent {
			w.fail("%s got outcome %d in place of %d, of %d", a.terminal, seq, r.read, r.sent)
		}
		w.checkOutcome(a, seq, kind, body)
		r.outcomes = max(r.outcomes, seq)
	}
	for n := 1 + w.rand.IntN(len(a.requests)/4+1); n > 0 && int(r.sent) < len(a.requests) && s.Fits(1, len(a.requests[r.sent].body)); n-- {
		r.sent++
		r.hasSent = true
		s.Send(&wire.Request{Body: a.requests[r.sent-1].body, Key: fmt.Append(nil, r.sent)})
	}
	if r.done() && r.events < a.pushed-a.lateEvents && a.pushed > a.doubtfulEvents && !a.mayBeUndone {
		w.fail("%s has all its outcomes, but only %d of %d events", a.terminal, r.events, a.pushed)
	}
	return r.done()
}

// checkEvent allows the events that were not acknowledged to come again.
func (r *resumer) checkEvent(body []byte) {
	if r.account.mayBeUndone {
		return
	}
	var n int
	_, err := fmt.Sscan(string(body), &n)
	if err != nil || n <= r.lastEvent || n > max(r.events, r.account.doubtfulEvents)+1 {
		r.t.w.fail("%s got event %q after event %d", r.t.name, body, r.lastEvent)
	}
	r.lastEvent, r.events = n, max(r.events, n)
}
