package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A caller is the connector of a quorum's node.
type caller struct {
	*receiver.Caller
	node    *quorumNode
	running map[*receiver.Stream]int
}

func newCaller(n *quorumNode, env machine.Env) *caller {
	opts := receiver.ConnectorOptions{Pipelined: n.w.plan.pipelined}
	return &caller{Caller: receiver.NewCaller(env, opts, time.Second), node: n, running: map[*receiver.Stream]int{}}
}

// An outage numbers a stretch of time in which every node knows the server to be down. It is zero outside one.
type outage int

func (w *world) outage() outage {
	if u := w.upstream; !u.up && w.now.Sub(u.downAt) > 3*w.cfg.Failover.Beat {
		return outage(u.run)
	}
	return 0
}

// checkServer comes before each of the node's turns.
func (c *caller) checkServer() {
	switch {
	case c == nil:
	case c.node.w.upstream.up:
		c.SetFault("")
	default:
		c.SetFault("the server is down")
	}
}

// advance follows each of the node's turns.
func (c *caller) advance(now mono.Time) mono.Time {
	if c == nil {
		return mono.Never
	}
	w, next := c.node.w, c.Advance(now)
	for d := new(receiver.Delivery); c.Next(d); d = new(receiver.Delivery) {
		next = now
		if !c.node.quorum.Primary() {
			w.fail("%s began a call as a follower", c.node.name)
		}
		if d.Once {
			w.runSale(serving{c, c.node.host}, d)
			continue
		}
		e, k := c.checkCall(d)
		c.running[d.Stream]++
		c.node.after(w.upTo(w.handling()), func() { c.answer(d, e, k) })
	}
	for c.Ended.Len() > 0 {
		c.Ended.Pop()
	}
	return next
}

// checkCall holds a connector to its order, and to one call for each request. Only a
// server that deduplicates may get more, and those are flagged.
func (c *caller) checkCall(d *receiver.Delivery) (func() *entry, *call) {
	w, name, deduplicates := c.node.w, c.node.name, c.node.w.cfg.Connector.Deduplicates
	a, seq := w.ledger[d.Stream.ID()], d.Stream.Number(d.Seq)
	w.checkSent(a, d.Stream.Terminal(), seq)
	e := &a.requests[seq-1]
	switch {
	case c.running[d.Stream] > 0 && !w.plan.pipelined:
		w.fail("%s ran two requests of one stream at once", name)
	case !w.isEdition(d.Body, e.body) || w.processorRejects(e.body):
		w.fail("%s ran request %d of %s with a body that it should not have", name, seq, a.terminal)
	case e.rejected && len(e.calls) == 0:
		w.fail("request %d of %s ran after it was reported as rejected", seq, a.terminal)
	case !deduplicates && (d.Redelivered && !a.retry || len(e.calls) > 0):
		w.fail("%s sent request %d of %s, which may have been sent before, to a server that does not deduplicate", name, seq, a.terminal)
	case a.retry && !d.IsRepeat():
		w.fail("a dead letter of %s was retried without the flag", a.terminal)
	case a.handOver && e.outage != 0 && e.outage == w.outage():
		w.fail("%s began a hand-over's request while the server was down", name)
	case a.handOver && e.outage != 0:
		w.mark("a hand-over waited for the server")
	}
	if deduplicates { // Otherwise a request that was in doubt leaves a gap.
		w.checkNoGap(a, seq)
	}
	w.checkNotStopped(a, e)
	for _, k := range e.calls {
		w.mark("connector repeat")
		if !k.flagged && !d.Redelivered || e.planned && w.plannedWork {
			w.fail("request %d of %s ran twice, without the flag or in planned work", seq, a.terminal)
		}
	}
	k := &call{flagged: d.Redelivered}
	a.lastRun, e.ran, e.calls = max(a.lastRun, seq), true, append(e.calls, k)
	return func() *entry { return &a.requests[seq-1] }, k // The entry moves as its stream grows.
}

func (c *caller) answer(d *receiver.Delivery, entry func() *entry, k *call) {
	w, e := c.node.w, entry()
	c.running[d.Stream]--
	if !w.isEdition(d.Body, e.body) {
		w.fail("the body of a request changed while the connector of %s held it", c.node.name)
	}
	if c.Yielding(d.Stream) {
		w.mark("call outlived its role")
	}
	if c.Yielding(d.Stream) && !w.plan.pipelined && w.chance(0.5) {
		// The server could not be reached, and the call was waiting to try again.
		e.calls = slices.DeleteFunc(e.calls, func(other *call) bool { return other == k })
		e.ran = len(e.calls) > 0
		c.GiveBack(d.Stream, d.Seq, true)
		w.mark("call given back")
		return
	}
	given := answer{pick(w, wire.Replied, wire.Replied, wire.Replied, wire.Replied, wire.Rejected, wire.Unknown), w.body()}
	e.answers = append(e.answers, given)
	c.Answer(d.Stream, d.Seq, given.kind, given.body)
}

// inDoubt reports whether an outcome says that a failover has left a request in doubt, and checks that it may.
func (w *world) inDoubt(a *account, e *entry, reason []byte) bool {
	notSent := bytes.Contains(reason, []byte("may have been sent"))
	if w.backend != inConnector || !notSent && (e.setAside || !bytes.Contains(reason, []byte("may have run"))) {
		return false
	}
	w.mark("not sent again")
	if !e.doubted {
		e.doubted = true
		a.doubted++
	}
	switch {
	case e.planned && w.plannedWork:
		w.fail("planned work left a request of %s unknown: %s", a.terminal, reason)
	case w.cfg.Connector.Deduplicates && notSent:
		w.fail("a request of %s was not sent again to a server that deduplicates", a.terminal)
	// Each change of the primary may catch one call in flight.
	case !w.plan.pipelined && !a.mayBeUndone && a.doubted > w.swaps:
		w.fail("%d requests of one stream of %s are unknown, after %d swaps", a.doubted, a.terminal, w.swaps)
	}
	return true
}
