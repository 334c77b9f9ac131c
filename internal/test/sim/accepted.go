package sim

import (
	"fmt"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/wire"
)

// checkReopened is for a quorum, which delivers again what an upstream has
// forgotten. It reports whether seq is such a repeat.
func (w *world) checkReopened(a *account, d *receiver.Delivery) bool {
	if w.plan.quorum == 0 || !a.mayBeForgotten || a.named {
		return false
	}
	if a.stream != d.Stream {
		a.stream, a.lastInRun = d.Stream, 0
	}
	switch e := &a.requests[d.Seq-1]; {
	case d.Seq <= a.lastInRun:
		w.fail("request %d of %s was delivered after request %d", d.Seq, a.terminal, a.lastInRun)
	case e.ran && !d.IsRepeat():
		w.fail("request %d of %s ran twice without the flag", d.Seq, a.terminal)
	case e.ran:
		a.rerun = true
		w.mark("redelivered by a quorum")
	}
	a.lastInRun = d.Seq
	return true
}

// checkAcceptance holds the outcome of a request that was handed over.
func (w *world) checkAcceptance(a *account, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	e, follows := &a.requests[seq-1], seq > 1 && a.requests[seq-2].rejected
	undone := a.mayBeUndone && w.backend == inService // Its run is then no part of the service's state.
	switch {
	case kind == wire.Replied && len(body) == 0 && !follows:
		e.accepted = true
		w.mark("accepted")
	case kind == wire.Rejected && (!e.ran || undone) && (follows || w.processorMayReject(e.body) || w.mayStop(e.body)):
		e.rejected = true
		w.mark("hand-over rejected")
	case kind == wire.Unknown && a.mayBeLost:
		w.mark("unknown outcome")
	default:
		w.fail("request %d that %s handed over ended as kind %d, %.40q; ran: %v", seq, a.terminal, kind, body, e.ran)
	}
}

// undelivered counts the accepted requests that have neither run well, nor been discarded by an operator.
func (w *world) undelivered() string {
	missing := 0
	for _, a := range w.ledger {
		for _, e := range a.requests {
			if e.accepted && !e.accountedFor() && !a.mayBeDropped {
				missing++
			}
		}
	}
	if missing > 0 {
		return fmt.Sprintf("%d accepted requests have neither run nor been kept as dead letters", missing)
	}
	return ""
}
