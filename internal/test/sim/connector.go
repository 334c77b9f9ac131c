package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/fix"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A call is one node's run of a request at the server behind the connectors.
type call struct {
	by      *tenure
	flagged bool
	late    bool // It was dropped for its deadline.

	answered bool
	kind     wire.AnswerKind
	reply    []byte
}

// A connector is one node's handler. Each answers in its own way, so that two
// primaries disagree.
type connector struct {
	*receiver.Connector
	node    *nodeParty
	tenure  *tenure
	running map[*receiver.Stream]bool
}

// A tenure is one node's time as the primary of one epoch.
type tenure struct {
	epoch wire.Epoch
	done  map[wire.StreamID]wire.Seq // Each terminal was done with so much when it began.
}

// newConnector returns nil unless the plan has connectors.
func (n *nodeParty) newConnector(env machine.Env) *assembly.Connector {
	if m := n.w.market; m != nil {
		n.fix = fix.New(env, m.options())
		return new(assembly.Connector(n.fix.Connector()))
	}
	if !n.w.plan.connector {
		return nil
	}
	return &assembly.Connector{Connector: receiver.ConnectorOptions{Pipelined: n.w.pipelines()}, Serve: func(m *receiver.Connector) machine.Machine {
		n.connector = &connector{Connector: m, node: n, tenure: &tenure{}, running: map[*receiver.Stream]bool{}}
		return n.connector
	}}
}

// pipelines reports whether the connectors take a stream's next request without waiting, as in one run of four.
func (w *world) pipelines() bool { return w.cfg.Cluster%4 == 0 }

func (w *world) doneWith() map[wire.StreamID]wire.Seq {
	done := map[wire.StreamID]wire.Seq{}
	for id, a := range w.ledger {
		done[id] = wire.Seq(len(a.requests))
	}
	for _, t := range w.terminals {
		for _, u := range t.users {
			if t.up && u.stream != nil {
				done[u.stream.ID()] = u.read
			}
		}
	}
	return done
}

func (c *connector) Advance(now mono.Time) mono.Time {
	w := c.node.w
	if epoch := c.node.mode.(*pairNode).half.Epoch(); epoch != c.tenure.epoch {
		c.tenure = &tenure{epoch, w.doneWith()}
	}
	for d := new(receiver.Delivery); c.Next(d); d = new(receiver.Delivery) {
		if d.Once {
			w.runSale(serving{c.Machine, c.node.host}, d)
			continue
		}
		k := c.checkCall(d)
		k.late = w.chance(0.02)
		if k.late {
			d.Deadline = 1
			if _, late := c.Late(now, d); !late {
				w.fail("%s would have sent a request after its deadline", c.node.name)
			}
			continue
		}
		c.running[d.Stream] = true
		c.node.after(w.upTo(w.plan.handling), func() { c.answer(d, k) })
	}
	for c.Ended.Len() > 0 {
		c.Ended.Pop()
	}
	return c.Connector.Advance(now)
}

func (c *connector) answer(d *receiver.Delivery, k *call) {
	w := c.node.w
	delete(c.running, d.Stream)
	if c.Push(d.Stream, nil) == nil {
		w.fail("a connector pushed an event")
	}
	if e := &w.ledger[d.Stream.ID()].requests[d.Seq-1]; !w.pipelines() && c.Yielding(d.Stream) && w.chance(0.5) {
		// The server could not be reached, and the call was waiting to try again.
		e.calls = slices.DeleteFunc(e.calls, func(other *call) bool { return other == k })
		c.GiveBack(d.Stream, d.Seq, true)
		w.mark("call given back")
		return
	}
	k.answered, k.reply = true, w.body()
	k.kind = pick(w, wire.Replied, wire.Replied, wire.Replied, wire.Replied, wire.Rejected, wire.Unknown)
	c.Answer(d.Stream, d.Seq, k.kind, k.reply)
}

// checkCall holds a connector to its order, and to one call for each request. Only a
// server that deduplicates may get more, and those are flagged.
func (c *connector) checkCall(d *receiver.Delivery) *call {
	w, name, id := c.node.w, c.node.name, d.Stream.ID()
	a := w.ledger[id]
	if a == nil || int(d.Seq) > len(a.requests) {
		w.fail("%s ran request %d of stream %v, which was never sent", name, d.Seq, id)
	}
	e := &a.requests[d.Seq-1]
	switch {
	case !c.node.machine.Primary():
		w.fail("%s ran a request as a backup", name)
	case d.Seq <= c.tenure.done[id]:
		w.fail("%s ran request %d of %s, which was done with before it became primary", name, d.Seq, a.terminal)
	case c.running[d.Stream] && !w.pipelines():
		w.fail("%s ran two requests of one stream at once", name)
	case !w.isEdition(d.Body, e.body) || w.processorRejects(e.body):
		w.fail("%s ran request %d of %s with a body that it should not have", name, d.Seq, a.terminal)
	}
	for n := a.lastRun + 1; n < d.Seq && w.cfg.Connector.Deduplicates; n++ {
		if !w.processorRejects(a.requests[n-1].body) {
			w.fail("%s ran request %d of %s before any node ran request %d", name, d.Seq, a.terminal, n)
		}
	}
	w.checkNotStopped(a, e)
	if !w.cfg.Connector.Deduplicates && (d.Redelivered || slices.ContainsFunc(e.calls, func(k *call) bool { return !k.late })) {
		w.fail("%s sent request %d of %s, which may have been sent before, to a server that does not deduplicate", name, d.Seq, a.terminal)
	}
	for _, k := range e.calls {
		w.mark("connector repeat")
		if !k.flagged && !d.Redelivered {
			w.fail("request %d of %s ran twice without the flag", d.Seq, a.terminal)
		}
		if k.by == c.tenure && w.cfg.Upstream.StreamTimeout > time.Second {
			w.fail("%s ran request %d of %s twice in one tenure", name, d.Seq, a.terminal)
		}
	}
	if !d.Redelivered && c.tenure.done[id] > 0 {
		w.mark("unflagged on an adopted stream")
	}
	k := &call{by: c.tenure, flagged: d.Redelivered}
	a.lastRun, e.calls = max(a.lastRun, d.Seq), append(e.calls, k)
	return k
}

// processorRejects reports whether the nodes, which share one edition, reject a body.
func (w *world) processorRejects(body []byte) bool {
	return w.plan.rewriting && len(body)%11 == int(w.nodes[0].edition)
}

// checkConnectorOutcome holds a result against what some node's call really gave.
func (w *world) checkConnectorOutcome(a *account, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	e := &a.requests[seq-1]
	gave := func(k *call) bool {
		if kind == wire.Unknown {
			return k.late || k.answered && k.kind != wire.Replied && bytes.Equal(body, k.reply)
		}
		return kind == wire.Replied && k.answered && k.kind == kind && bytes.Equal(body, k.reply)
	}
	switch {
	case slices.ContainsFunc(e.calls, gave):
	case kind == wire.Rejected && w.processorRejects(e.body):
	case kind == wire.Unknown && !w.cfg.Connector.Deduplicates && bytes.Contains(body, []byte("was not sent again")):
		w.mark("not sent again")
	// A node keeps what it overheard only while it hears from the terminal.
	case kind == wire.Unknown && a.mayBeLost && (len(e.calls) > 0 || !w.cfg.Connector.Deduplicates || w.processorRejects(e.body)):
		w.mark("connector outcome lost")
	default:
		w.fail("request %d of %s ended as kind %d, %.40q, after %d calls", seq, a.terminal, kind, body, len(e.calls))
	}
}

// split reports whether the roles may stay unsettled: with no upstream between
// them, nodes learn of each other only from heartbeats.
func (w *world) split() bool {
	if !w.plan.connector || w.plan.quorum > 0 {
		return false
	}
	a, b := w.nodes[0].index, w.nodes[1].index
	return w.plan.connector && w.network.paths[a][b].cut|w.network.paths[b][a].cut != 0
}
