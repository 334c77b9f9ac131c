package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A fate is what an operator has done with a request.
type fate struct {
	setAside  bool
	discarded bool
	retries   []*account // Each retry has a stream of its own.
}

// tendLetters is an operator who looks at every dead letter, and retries or discards
// it. In the storm it also sets requests aside. A refusal is as good an answer as any.
func (w *world) tendLetters() {
	w.after(w.upTo(60*time.Millisecond), w.tendLetters)
	for _, n := range w.quorum {
		if !n.up || n.paused || !n.quorum.Primary() {
			continue
		}
		letters, _ := n.quorum.DeadLetters(1, math.MaxUint64)
		if limit := n.status().Quorum.DeadLetterLimit; len(letters) > limit {
			w.fail("%s keeps %d dead letters, over its limit", n.name, len(letters))
		} else if len(letters) == limit {
			w.mark("dead letters full")
		}
		if streams := n.status().Streams; streams > w.cfg.Limits.Streams {
			w.fail("%s has %d streams, over its limit", n.name, streams)
		}
		for _, k := range letters {
			w.tendLetter(n.quorum, k)
		}
		if w.storm && w.chance(0.03) {
			w.setAside(n.quorum)
		}
		n.kick()
	}
}

// setAside spares the callers with keys, whose requests the ledger lacks, and named streams, which allow none.
func (w *world) setAside(m *quorum.Machine) {
	backlog, _ := m.Backlog(report.RequestID{})
	backlog = slices.DeleteFunc(backlog, func(e report.BacklogEntry) bool {
		a := w.ledger[e.First.Stream]
		return a == nil || a.named
	})
	if len(backlog) == 0 {
		return
	}
	e := pick(w, backlog...)
	e.First.Seq += wire.Seq(w.rand.IntN(e.Requests))
	w.entryOf(e.First).setAside = w.backend != inService
	_, _ = m.SetAside(e.First)
}

func (w *world) entryOf(id report.RequestID) *entry {
	a := w.ledger[id.Stream]
	if a == nil || int(id.Seq) > len(a.requests) {
		w.fail("a quorum holds request %s, which was never sent", id)
	}
	return &a.requests[id.Seq-1]
}

func (w *world) tendLetter(m *quorum.Machine, k report.DeadLetter) {
	item, err := m.Request(k.Request)
	if err != nil || k.Retrying {
		return
	}
	w.mark("dead letter: " + string(k.Failure))
	e := w.entryOf(k.Request)
	// Only the upstream knows that a crash took an outcome from its journal.
	excused := w.amnesia || w.planted || w.upstream.crashed
	var q wire.Request
	switch {
	case !q.Decode(item) || !w.isEdition(q.Body, e.body):
		w.fail("dead letter %d has a body that nobody sent", k.Number)
	case k.Failure == report.Failed && w.inDoubt(w.ledger[k.Request.Stream], e, []byte(k.Reason)):
	case k.Failure == report.SetAside && !e.setAside, k.Failure != report.SetAside && !e.ran && k.Retries == 0:
		w.fail("dead letter %d is kept as %s, which it was not", k.Number, k.Failure)
	case !k.MayHaveRun && slices.ContainsFunc(e.answers, func(x answer) bool { return x.kind != wire.Rejected }) && !excused:
		w.fail("dead letter %d has run, and does not say so", k.Number)
	}
	// The choice follows from the letter, so that a second look does not change it.
	if (k.Number+k.Retries)%3 != 0 || w.ledger[k.Stream] == nil && !w.storm {
		e.discarded = true
		_ = m.Discard(k.Number, k.Number)
		return
	}
	if w.ledger[k.Stream] == nil {
		a := &account{terminal: k.Terminal, requests: make([]entry, k.Request.Seq), lastRun: k.Request.Seq - 1, handOver: true, mayBeForgotten: true, retry: true}
		a.requests[a.lastRun] = entry{body: e.body, ran: true} // This makes the ledger demand the flag.
		w.ledger[k.Stream], e.retries = a, append(e.retries, a)
		w.mark("dead letter retried")
	}
	if err := m.Retry(k.Number, k.Retries); err != nil && !errors.Is(err, quorum.ErrPending) {
		w.mark("retry refused")
		e.discarded = true
		_ = m.Discard(k.Number, k.Number)
	}
}

// accountedFor reports whether a request has run well, or an operator has let it go.
func (e *entry) accountedFor() bool {
	return e.discarded || slices.ContainsFunc(e.answers, func(x answer) bool { return x.kind == wire.Replied }) ||
		slices.ContainsFunc(e.retries, func(a *account) bool { return a.requests[len(a.requests)-1].accountedFor() })
}
