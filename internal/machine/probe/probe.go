// Package probe is how a node knows whether the upstream is there, and which
// epoch it serves. The nodes of a pair and of a quorum both use it.
//
// The node calls [Prober.Beat] each beat, [Prober.Send] with each heartbeat, and
// [Prober.Receive] for each probe reply.
package probe

import (
	"github.com/understudy-ha/understudy/internal/machine/clock"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Prober is one node's view of the upstream.
type Prober struct {
	node      *member.Member
	confirmTo wire.Address
	onChange  func(up bool)

	up      bool
	silence int // So many beats have passed since one of our probes was answered.

	// These are from the newest reply.
	sender    wire.Sender
	counter   uint64
	heard     uint64
	challenge wire.Challenge
	clock     clock.Estimate
	journal   journalCheck
	fault     fault
}

// A Reply is a probe reply that is neither a recording nor overtaken by a newer one.
type Reply struct {
	wire.ProbeReply
	// Ours means that it answers a recent probe of this node's.
	Ours bool
	// HeardPrimary means that the upstream has heard a primary since its last reply.
	HeardPrimary bool
}

// New returns a prober that takes the upstream to be down. It calls onChange
// when the upstream comes up or goes down. Its probes ask for confirms to go to confirmTo.
func New(node *member.Member, confirmTo wire.Address, onChange func(up bool)) *Prober {
	return &Prober{node: node, confirmTo: confirmTo, onChange: onChange, journal: newJournalCheck(node, extents{})}
}

// Up reports whether the upstream has answered lately.
func (p *Prober) Up() bool { return p.up }

// Clock returns the least that the upstream's clock can show, for terminals to reckon deadlines from.
func (p *Prober) Clock(now mono.Time) wire.Reading { return p.clock.Read(now) }

// Send fills in what every probe has, and sends it.
func (p *Prober) Send(probe wire.Probe) {
	p.journal.judge(probe.Epoch != 0)
	probe.Verdict = p.journal.verdict
	probe.Challenge, probe.Echo, probe.ConfirmTo = p.node.Challenge(), p.challenge, p.confirmTo
	p.node.Send(wire.Route{Audience: wire.Forwards}, wire.KindProbe, &probe)
}

// Beat counts one beat of silence.
func (p *Prober) Beat() {
	p.silence++
	p.journal.beat()
	p.fault.beat(p.node.Config.Failover.Beat)
	if p.silence > p.node.Config.Failover.BackupMisses {
		p.set(false)
	}
}

// Receive takes a probe reply, and reports whether the node may act on it.
func (p *Prober) Receive(now mono.Time, h *wire.Header, body []byte) (r Reply, ok bool) {
	if !r.Decode(body) {
		return r, false
	}
	_, r.Ours = p.node.Age(r.Echo)
	known := h.Sender == p.sender
	// A new process must first show that it is live, by echoing our challenge.
	if known && h.Counter < p.counter || !known && !r.Ours {
		return r, false
	}
	if !known {
		p.journal = newJournalCheck(p.node, p.journal.extents)
	}
	p.journal.onReply(h.Sender, &r.ProbeReply)
	p.fault.set(r.Fault)
	r.HeardPrimary = known && r.Heard > p.heard
	p.sender, p.counter, p.heard, p.challenge = h.Sender, h.Counter, r.Heard, r.Challenge
	if r.Ours {
		p.silence = 0
		p.clock.Observe(now, now, r.Clock)
		p.set(true)
	}
	return r, true
}

// Observe takes the place of a probe and its reply, where the node serves requests itself.
func (p *Prober) Observe(fault string, own clock.Estimate) {
	p.fault.set(fault)
	p.silence, p.clock = 0, own
	p.set(true)
}

func (p *Prober) set(up bool) {
	if up == p.up {
		return
	}
	p.up = up
	kind := report.KindUpstreamDown
	if up {
		kind = report.KindUpstreamUp
	}
	p.node.Events.Push(report.Event{Kind: kind, Member: p.node.Name})
	p.onChange(up)
}
