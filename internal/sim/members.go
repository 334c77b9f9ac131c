package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/core"
	"github.com/understudy-ha/understudy/internal/core/arbiter"
	"github.com/understudy-ha/understudy/internal/core/member"
	"github.com/understudy-ha/understudy/internal/core/node"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

type nodeParty struct {
	*host
	machine *node.Machine
	edition edition
	// The machine, or with a connector the one around it.
	driven    core.Machine
	connector *connector
}

func newNode(w *world, name string) *nodeParty {
	n := &nodeParty{edition: edition(len(w.nodes) + 1)}
	if w.plan.connector {
		n.edition = 1 // Here the nodes must screen alike.
	}
	n.host = w.addHost(name, n, wire.Control, wire.Requests, wire.Confirms, wire.Responses)
	return n
}

func (n *nodeParty) boot(env core.Env, now mono.Time) {
	opts := node.Options{Name: n.name, Started: n.wall(), WatchPort: 1}
	if n.w.plan.rewriting {
		opts.Relay.Screen = n.edition.screen
	}
	opts.Relay.Delay, opts.Relay.Serial = n.w.plan.connector, n.w.plan.connector
	n.machine = node.New(env, now, opts)
	n.w.operators.restore(n.machine.Member)
	if n.driven = n.machine; n.w.plan.connector {
		n.driven = n.embed(env)
	}
	n.opener.Overhear[wire.Responses] = true
}

func (n *nodeParty) halt(power bool) {
	c := n.machine.Relay.Counts()
	n.w.Marks["resend"] += int(c.Front.Resent + c.Back.Resent)
	n.w.Marks["no room at a node"] += int(c.Front.Refused + c.Back.Refused)
	n.w.Marks["eviction"] += int(c.Evicted)
	n.w.Marks["unproven sender"] += int(n.machine.Unproven)
	for _, other := range n.w.nodes {
		// The kernel tells a peer that is watching, if the host is still there to do so.
		if dead := n.self; !power && other.up && other.machine.Watch().Sender == dead {
			other.after(n.w.upTo(time.Millisecond), func() { other.machine.PeerDied(dead) })
		}
	}
}

func (n *nodeParty) Receive(now mono.Time, d *wire.Datagram) { n.driven.Receive(now, d) }

func (n *nodeParty) Advance(now mono.Time) mono.Time {
	next := n.driven.Advance(now)
	n.w.observe(n.machine.Member)
	n.w.checkMemory(n.name, n.machine.Relay.Counts().Bytes)
	if n.w.primaries() > 1 {
		n.w.mark("two primaries")
	}
	return next
}

func (n *nodeParty) status() (s report.Member) {
	n.machine.Status(&s)
	return s
}

// command is an operator's. A refusal is as good an answer as any.
func (n *nodeParty) command() {
	n.after(0, func() {
		switch m := n.machine; {
		case !n.w.storm:
		case m.Primary():
			_ = m.Switchover()
		default:
			_ = m.Promote()
		}
	})
}

type arbiterParty struct {
	*host
	machine *arbiter.Machine
}

func newArbiter(w *world, name string) *arbiterParty {
	a := &arbiterParty{}
	a.host = w.addHost(name, a, wire.Control)
	return a
}

func (a *arbiterParty) boot(env core.Env, _ mono.Time) {
	a.machine = arbiter.New(env, a.name, a.wall())
	a.w.operators.restore(a.machine.Member)
}

func (a *arbiterParty) halt(bool) {}

func (a *arbiterParty) Receive(now mono.Time, d *wire.Datagram) { a.machine.Receive(now, d) }

func (a *arbiterParty) Advance(now mono.Time) mono.Time {
	next := a.machine.Advance(now)
	a.w.observe(a.machine.Member)
	return next
}

// observe takes a member's events, as its shell would.
func (w *world) observe(m *member.Member) {
	if _, yielded := m.Yielded(); yielded {
		w.fail("%s gave way to a process that is dead", m.Name)
	}
	w.operators.flush(m)
	for m.Events.Len() > 0 {
		e := m.Events.Pop()
		w.logf("%s: %s %s %s %d %s", m.Name, e.Kind, e.Member, e.Role, e.Epoch, e.Reason)
		if e.Kind != report.KindRole {
			continue
		}
		if w.swaps++; e.Reason == "" {
			w.fail("%s became %s for no reason", m.Name, e.Role)
		}
		w.mark(e.Reason)
	}
}

// checkMemory allows for what is sized only once it is made: the replies that
// handlers are working on, a node's rewrites, and the rounding of chunks.
func (w *world) checkMemory(who string, bytes int) {
	if limit := w.cfg.Limits.QueueBytes; bytes > limit+w.upstream.mostRunning*(w.plan.largest+1<<15) && bytes > limit+1<<20 {
		w.fail("%s holds %d bytes, over its limit of %d", who, bytes, limit)
	}
}
