package sim

import (
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/fix"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A mode is the party of a pair's node or a quorum's.
type mode interface {
	party
	// command is an operator's. A refusal is as good an answer as any.
	command()
}

// A nodeParty is what the nodes of both modes have.
type nodeParty struct {
	*host
	mode    mode
	edition edition
	// The host drives the whole assembly. The checks look at its parts.
	assembled *assembly.Node
	machine   assembly.Core
	member    *member.Member
	relay     *relay.Relay
	connector *connector
	fix       *fix.Machine // It takes the connector's place in a market.
	conn      *venueConn
}

func (w *world) addNode(name string, m mode, hears ...wire.Audience) *nodeParty {
	n := &nodeParty{host: w.addHost(name, m, hears...), mode: m, edition: edition(len(w.nodes) + 1)}
	if w.plan.connector {
		n.edition = 1 // Here the nodes must process alike.
	}
	w.nodes = append(w.nodes, n)
	return n
}

func (n *nodeParty) processor() relay.Processor {
	if !n.w.plan.rewriting {
		return nil
	}
	return n.edition.process
}

func (n *nodeParty) options() assembly.Options {
	return assembly.Options{Name: n.name, Version: version, Started: n.wall(), Host: n.host, WatchPort: 1, Processor: n.processor()}
}

// adopt takes the machines of a process that has just started.
func (n *nodeParty) adopt(a *assembly.Node) {
	n.assembled, n.machine, n.member, n.relay = a, a.Core, a.Member, a.Relay
	n.w.operators.restore(a.Member)
}

func (n *nodeParty) sumUp() {
	n.checkPresence()
	c := n.relay.Counts()
	n.w.Marks["resend"] += int(c.Front.Resent + c.Back.Resent)
	n.w.Marks["no room at a node"] += int(c.Front.Refused + c.Back.Refused)
	n.w.Marks["eviction"] += int(c.Evicted)
	n.w.Marks["unproven sender"] += int(n.member.Unproven)
}

func (n *nodeParty) Receive(now mono.Time, d *wire.Datagram) { n.assembled.Receive(now, d) }

func (n *nodeParty) Advance(now mono.Time) mono.Time {
	n.readVenue(now)
	next := n.assembled.Advance(now)
	if n.fix != nil {
		n.writeVenue()
	}
	n.w.observe(n.member)
	n.w.checkMemory(n.name, n.relay.Counts().Bytes)
	if n.w.primaries() > 1 {
		n.w.mark("two primaries")
	}
	return next
}

func (n *nodeParty) status() (s report.Member) {
	n.machine.Status(&s)
	return s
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
		if w.onEvent != nil {
			w.onEvent(m.Name, e)
		}
		if e.Kind == report.KindOffer {
			w.offeredAt = w.now
		}
		if e.Kind != report.KindRole {
			continue
		}
		w.swaps++
		if e.Reason == "" {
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
