package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A till makes sales under idempotency keys, at a server that knows nothing of keys.
// It retries as an impatient caller would: while an attempt is still under way, after
// any outcome, after its own death, and now and then with other content.
type till struct {
	t     *terminalParty
	sales []*sale
	tries []*try // These are under way.
	busy  bool
}

// A sale is the truth about one key.
type sale struct {
	key string
	// charges are the tries that took effect, and replies what they answered for each content.
	charges []*try
	replies map[wire.Fingerprint][]string
}

// A try is one request under a sale's key, on a stream of its own.
type try struct {
	till      *host
	sale      *sale
	content   wire.Fingerprint
	stream    *sender.Stream
	sent      bool
	planned   bool      // Nothing but planned work has happened since its sale began.
	knownTo   []process // They ran it, or held it in their relays.
	couldHear []process // They ran while its till did. Any other has at most a recording.
	rejected  bool
	givenUp   mono.Time // Its caller leaves then, by the world's time. Zero is never.

	// These apply with a service.
	deadline    int64 // It is in the log's time.
	chargedAt   time.Time
	mayBeUndone bool
}

// A process is one run of one host.
type process struct {
	host *host
	run  int
}

func (h *host) process() process { return process{h, h.run} }

// saleBody is neither rejected by the nodes' processors nor exempt from a halt.
var saleBody = []byte("eleven long")

func (l *till) boot() {
	l.tries, l.busy = nil, false
	l.t.after(0, l.demand)
}

func (l *till) demand() {
	w := l.t.w
	if !w.storm {
		return
	}
	if len(l.sales) == 0 || w.chance(0.4) {
		l.try(l.newSale(), 1)
	} else {
		l.try(pick(w, l.sales[max(len(l.sales)-3, 0):]...), pick[wire.Fingerprint](w, 1, 1, 1, 1, 1, 1, 1, 2))
	}
	l.t.after(w.upTo(w.plan.storm/5), l.demand)
}

func (l *till) newSale() *sale {
	s := &sale{key: fmt.Sprint(l.t.name, "-", len(l.sales)), replies: map[wire.Fingerprint][]string{}}
	l.sales = append(l.sales, s)
	return s
}

func (l *till) try(s *sale, content wire.Fingerprint) *try {
	y := &try{till: l.t.host, sale: s, content: content}
	l.open(y)
	l.tries = append(l.tries, y)
	return y
}

func (l *till) open(y *try) {
	y.stream = l.t.machine.Open(l.t.now(), 1, l.soon)
	l.t.w.tries[y.stream.ID()] = y
}

func (l *till) soon() {
	if !l.busy {
		l.busy = true
		l.t.after(l.t.w.upTo(time.Millisecond), l.step)
	}
}

func (l *till) step() {
	l.busy = false
	l.tries = slices.DeleteFunc(l.tries, l.advance)
}

// advance reports whether the try is over.
func (l *till) advance(y *try) bool {
	w, s := l.t.w, y.stream
	if s.State() == sender.Open && !y.sent {
		y.sent = true
		q := wire.Request{Body: saleBody, Key: []byte(y.sale.key), Once: true, Fingerprint: y.content}
		left := w.upTo(300 * time.Millisecond)
		if y.planned {
			left = patience
		}
		if w.plan.deadlines && l.t.machine.SetDeadline(l.t.now(), &q, left) {
			y.givenUp, y.deadline = w.now.Add(left), q.Deadline
		}
		s.Send(&q)
	}
	kind, _, body, ok := s.Read()
	if ok {
		w.checkSaleOutcome(y, kind, string(body))
	}
	over := ok || s.State() == sender.Refused
	if over {
		s.Close(l.t.now())
	}
	return over
}

func (l *till) unfinished() string {
	if len(l.tries) > 0 {
		return fmt.Sprintf("%s has no outcome for the key %s", l.t.name, l.tries[0].sale.key)
	}
	return ""
}

func (w *world) checkSaleOutcome(y *try, kind wire.AnswerKind, body string) {
	s := y.sale
	charged := slices.Contains(s.charges, y)
	switch {
	case kind == wire.Replied && !slices.Contains(s.replies[y.content], body):
		w.fail("the key %s got the reply %q, which the server never gave for its content", s.key, body)
	case kind == wire.Replied && !charged && body != tryLater:
		w.mark("stored reply")
	case kind == wire.Rejected && charged && !y.mayBeUndone:
		w.fail("a request under the key %s was rejected, and had run", s.key)
	case kind == wire.Rejected:
		y.rejected = true
	case kind == wire.Unknown && y.planned:
		w.fail("planned work left the key %s unknown: %s", s.key, body)
	}
}

const tryLater = "try later"

// An answerer is the machine that runs a sale.
type answerer interface {
	Late(now mono.Time, d *receiver.Delivery) (left time.Duration, late bool)
	Answer(s *receiver.Stream, seq wire.Seq, kind wire.AnswerKind, body []byte)
	AnswerRepeatable(s *receiver.Stream, seq wire.Seq, kind wire.AnswerKind, body []byte)
}

// A serving is such a machine, and its process.
type serving struct {
	answerer
	host *host
}

// runSale is the server behind an upstream or a connector.
func (w *world) runSale(by serving, d *receiver.Delivery) {
	y := w.tries[d.Stream.ID()]
	s := y.sale
	if y.rejected {
		w.fail("a request under the key %s ran after it was rejected", s.key)
	}
	if d.Deadline != 0 {
		if _, late := by.Late(by.host.now(), d); late {
			w.mark("past its deadline")
			return
		}
		if w.now > y.givenUp {
			w.fail("a request under the key %s started %v after its caller gave up", s.key, w.now.Sub(y.givenUp))
		}
		w.mark("within its deadline")
	}
	y.knownTo = append(y.knownTo, by.host.process())
	reply, busy := fmt.Sprint("charge ", len(s.charges)), !y.planned && w.chance(0.2)
	if busy {
		reply = tryLater
	} else {
		w.checkCharge(by.host, s, d.Redelivered)
		s.charges = append(s.charges, y)
		w.crashAtCharge(by.host, y)
	}
	s.replies[y.content] = append(s.replies[y.content], reply)
	by.host.after(w.upTo(w.handling()), func() {
		switch {
		case busy:
			by.AnswerRepeatable(d.Stream, d.Seq, wire.Replied, []byte(reply))
		case !y.planned && w.chance(0.1):
			by.Answer(d.Stream, d.Seq, wire.Unknown, []byte("the server failed"))
		default:
			by.Answer(d.Stream, d.Seq, wire.Replied, []byte(reply))
		}
	})
}

// crashAtCharge now and then kills the process that has just charged, before its facts
// leave, and the till with it. No request comes again then, and only its key can stop a retry.
func (w *world) crashAtCharge(by *host, y *try) {
	if !slices.Contains(w.plan.faults, killTerminal) || !w.chance(0.1) {
		return
	}
	by.after(0, func() {
		if w.storm && w.mayCrash() {
			w.mark("crash at a charge")
			w.restart(by)
			w.restart(y.till)
		}
	})
}

// checkCharge allows a second charge under one key only where the design does.
func (w *world) checkCharge(by *host, s *sale, flagged bool) {
	for _, earlier := range s.charges {
		switch knew := slices.Contains(earlier.knownTo, by.process()); {
		case w.plannedWork && earlier.planned:
			w.fail("planned work made %s charge the key %s again", by.name, s.key)
		case w.cfg.Connector.Deduplicates:
		case w.plan.connector && flagged:
			w.fail("%s sent a request under the key %s that may have been sent before", by.name, s.key)
		case w.replicated():
			w.fail("%s charged the key %s again", by.name, s.key)
		case knew && !flagged:
			w.fail("%s charged the key %s again, though it knew of an earlier attempt", by.name, s.key)
		case w.plan.connector:
			w.mark("a node missed both a request and its facts")
		case w.plan.journal && !flagged && !w.upstream.lossAccepted:
			w.fail("the key %s was charged again after a restart, without the flag", s.key)
		}
	}
}

// noteHeld records which tries a node's relay holds.
func (n *nodeParty) noteHeld() {
	for _, t := range n.w.terminals {
		for _, y := range t.till.tries {
			p := n.process()
			if t.up && !slices.Contains(y.couldHear, p) {
				y.couldHear = append(y.couldHear, p)
			}
			if slices.Contains(y.couldHear, p) && !slices.Contains(y.knownTo, p) && relay.Holds(n.relay, y.stream.ID(), 1) {
				y.knownTo = append(y.knownTo, p)
			}
		}
	}
}
