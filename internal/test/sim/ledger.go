package sim

import (
	"bytes"
	"crypto/subtle"
	"math/rand/v2"
	"slices"

	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
)

// noise is what every body is cut from, so that none has to be copied to be
// remembered. Each node's rewrite flips different bits of it.
var noise, masks = func() (noise []byte, masks [8][]byte) {
	noise = make([]byte, 2*wire.MaxBody)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i := range masks {
		masks[i] = bytes.Repeat([]byte{byte(i)}, wire.MaxBody)
	}
	return noise, masks
}()

func (w *world) body() []byte {
	size := w.rand.IntN(w.plan.largest+1) >> w.rand.IntN(3)
	size = pick(w, size, size, size, size, size, size, 0, w.plan.largest)
	return noise[w.rand.IntN(wire.MaxBody):][:size]
}

// An edition is one node's way with requests. The nodes differ on purpose, as
// they might in an upgrade, so that a mixture of two would show.
type edition int

func (e edition) rewrite(body []byte) []byte {
	if len(body)%3 == int(e)%3 { // Sometimes the lengths differ too.
		body = body[:len(body)/2]
	}
	rewritten := make([]byte, len(body))
	subtle.XORBytes(rewritten, body, masks[e])
	return rewritten
}

func (e edition) process(_ string, _ *settings.Snapshot, q *wire.Request) relay.Verdict {
	exempt := exemptBody(q.Body)
	if len(q.Body)%11 == int(e) {
		q.Kind, q.Body = wire.Reject, []byte("screened")
	} else {
		q.Body = e.rewrite(q.Body)
	}
	return relay.Verdict{Changed: true, Exempt: exempt}
}

// The ledger is the truth about every stream, which no party sees whole.
type ledger map[wire.StreamID]*account

type account struct {
	terminal string
	requests []entry // Request n is at n-1.
	lastRun  wire.Seq
	events   [][]byte // These were pushed, and are not yet read.
	// mayBeLost is set once the upstream has had cause to forget the stream.
	mayBeLost bool

	// These apply in a quorum.
	handOver       bool
	named          bool             // The quorum never delivers it again.
	mayBeForgotten bool             // The upstream may have forgotten it, which a hand-over outlives.
	mayBeDropped   bool             // A majority that crashed may have dropped its accepted requests.
	stream         *receiver.Stream // Its last delivery came on this stream.
	rerun          bool             // A later stream has pushed events that nobody will read.

	// These apply with replicas.
	retry       bool // It is a dead letter's.
	mayBeUndone bool // The end of the log may be lost, with outcomes and events that its terminal has.
	lateEvents  int  // So many were pushed since the service's last outcome for it.
	doubted     int  // So many of its requests ended unknown for a failover.

	// These apply with a journal.
	lastInRun              wire.Seq // This request was the last to run since the upstream started.
	pushed, doubtfulEvents int      // So many events were pushed in all, and so many before a crash.
}

func (a *account) forget() { a.mayBeLost, a.mayBeForgotten = a.mayBeLost || !a.handOver, true }

type answer struct {
	kind wire.AnswerKind
	body []byte
}

type entry struct {
	body []byte
	stop stop // This one held when it was sent.
	ran  bool
	// The handler gave these. Only a quorum's redelivery leaves more than one.
	answers  []answer
	accepted bool
	fate
	// The terminal has been told that it did not run.
	rejected bool
	told     bool    // The terminal has the handler's outcome.
	calls    []*call // Only a connector makes them.
	planned  bool    // It was sent during planned work.
	outage   outage  // This one held when it was sent.
	doubted  bool
}

// checkDelivery holds the upstream to once, in order, with no gap, and whole.
func (w *world) checkDelivery(d *receiver.Delivery) *account {
	a, seq := w.ledger[d.Stream.ID()], d.Stream.Number(d.Seq)
	w.checkSent(a, d.Stream.Terminal(), seq)
	switch {
	case w.checkReopened(a, d):
	case w.plan.journal && w.checkRedelivery(a, seq, d.IsRepeat()):
	case seq <= a.lastRun:
		w.fail("request %d of %s was delivered after request %d", seq, a.terminal, a.lastRun)
	}
	w.checkRun(a, seq, d.Body)
	return a
}

func (w *world) checkSent(a *account, terminal string, seq wire.Seq) {
	switch {
	case a == nil || int(seq) > len(a.requests):
		w.fail("request %d of %s was delivered, but never sent", seq, terminal)
	case terminal != a.terminal:
		w.fail("a request of %s was delivered as %s's", a.terminal, terminal)
	}
}

func (w *world) checkNoGap(a *account, seq wire.Seq) {
	for n := a.lastRun + 1; n < seq; n++ {
		if body := a.requests[n-1].body; !w.processorMayReject(body) && !w.mayStop(body) && !a.requests[n-1].setAside {
			w.fail("request %d of %s was delivered, but request %d was skipped", seq, a.terminal, n)
		}
	}
}

// checkRun is for a request that is in order.
func (w *world) checkRun(a *account, seq wire.Seq, body []byte) {
	w.checkNoGap(a, seq)
	e := &a.requests[seq-1]
	w.checkNotStopped(a, e)
	if e.rejected {
		w.fail("request %d of %s ran after it was reported as rejected", seq, a.terminal)
	}
	if !w.isEdition(body, e.body) {
		w.fail("request %d of %s was delivered with a body that nobody sent", seq, a.terminal)
	}
	a.lastRun, e.ran = max(a.lastRun, seq), true
}

func (w *world) processorMayReject(body []byte) bool {
	return w.plan.rewriting && len(body)%11 >= 1 && len(body)%11 <= len(w.nodes)
}

func (w *world) isEdition(got, sent []byte) bool {
	if !w.plan.rewriting {
		return bytes.Equal(got, sent)
	}
	for _, n := range w.nodes {
		if bytes.Equal(got, n.edition.rewrite(sent)) {
			return true
		}
	}
	return false
}

// checkOutcome holds a terminal's result against what really happened.
func (w *world) checkOutcome(a *account, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	e := &a.requests[seq-1]
	switch {
	case w.plan.connector && w.plan.quorum == 0:
		w.checkConnectorOutcome(a, seq, kind, body)
	case a.handOver:
		w.checkAcceptance(a, seq, kind, body)
	case slices.ContainsFunc(e.answers, func(x answer) bool { return x.kind == kind && bytes.Equal(x.body, body) }):
		e.told, e.rejected = true, kind == wire.Rejected
	case kind == wire.Unknown && w.inDoubt(a, e, body):
	case kind == wire.Rejected && a.mayBeUndone && w.backend == inService && (w.processorMayReject(e.body) || w.mayStop(e.body)):
	case kind == wire.Unknown && w.plan.journal && w.upstream.run > 1 && (w.processorMayReject(e.body) || w.mayStop(e.body)):
		w.mark("rejected by a node, but may have run")
	case kind == wire.Rejected && !e.ran && isStop(body) && w.mayStop(e.body):
		e.rejected = true
		w.mark("halted or blocked")
	case kind == wire.Rejected && !e.ran && w.processorMayReject(e.body):
		e.rejected = true
		w.mark("rejected by a node")
	case kind == wire.Unknown && e.setAside:
		w.mark("set aside while its terminal waits")
	case kind == wire.Unknown && a.mayBeLost:
		w.mark("unknown outcome")
	default:
		w.fail("request %d of %s ended as kind %d, %.40q; ran: %v, answered %d times", seq, a.terminal, kind, body, e.ran, len(e.answers))
	}
}

// mayLoseEvent reports whether the next event may have died with the upstream.
func (a *account) mayLoseEvent() bool {
	return len(a.events) > 0 && a.pushed-len(a.events) < a.doubtfulEvents
}

func (w *world) checkEvent(a *account, body []byte) {
	if a.mayBeUndone {
		return
	}
	for a.mayLoseEvent() && !bytes.Equal(body, a.events[0]) {
		a.events = a.events[1:]
	}
	if len(a.events) == 0 || !bytes.Equal(body, a.events[0]) {
		w.fail("%s got an event that is not the next one pushed", a.terminal)
	}
	a.events = a.events[1:]
	w.mark("event")
}
