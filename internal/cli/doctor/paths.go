package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// checkPaths reports whether every path passes.
func (d *doctor) checkPaths(ctx context.Context) bool {
	s := newSurvey(d.cfg, d.keys, d.tap)
	s.run(ctx)
	explained := d.checkStrangers(s)
	silent := !slices.ContainsFunc(s.peers, func(p *peer) bool { return p.address.IsValid() })
	// The wrong interface also makes sends fail, and no firewall is to blame for that.
	if silent && len(explained) == 0 && d.reportWrongInterface() {
		return false
	}
	if s.sendErr != nil {
		d.say(Fault, "network", s.sendErr.Error(), "let this host's firewall and routes pass UDP to that address")
	}
	if silent && !d.cfg.IsQuorum() { // There each peer's own finding names its address.
		if len(explained) == 0 {
			d.reportSilence()
		}
		return false
	}
	passes := true
	for _, p := range s.peers {
		passes = passes && p.passes(full)
		d.checkPeer(p, explained)
	}
	return passes
}

// checkStrangers returns the rings, true being control, whose silence a wrong key
// or cluster number here explains.
func (d *doctor) checkStrangers(s *survey) map[bool]bool {
	explained := map[bool]bool{}
	opened := func(control bool) bool {
		return control && s.opened[wire.Control] || !control && slices.Contains(s.opened[wire.Control+1:], true)
	}
	for _, o := range s.strangers {
		name, ring, path := "data", d.keys.Data, d.cfg.Keys.Data
		if o.control {
			name, ring, path = "control", d.keys.Control, d.cfg.Keys.Control
		}
		switch {
		case o.verdict == seal.OtherCluster && (opened(true) || opened(false)):
			d.say(Warning, "groups", fmt.Sprintf("%s sends on these groups for cluster %d", o.address, o.id),
				"give each cluster its own groups or, if that host is meant to be in this one, this file")
		case explained[o.control]:
		case o.verdict == seal.OtherCluster:
			explained[false], explained[true] = true, true
			d.say(Fault, "file", fmt.Sprintf("wrong cluster: %s sends on these groups for cluster %d, and this file says %d", o.address, o.id, d.cfg.Cluster),
				"copy the file from that host")
		case opened(o.control):
			d.say(Fault, name+" key", fmt.Sprintf("wrong key: %s sends with %08x, which this host lacks, while others use ours", o.address, o.id),
				"compare `understudy keys list` there and here, and copy the newer file over the older")
		default:
			explained[o.control] = true
			d.say(Fault, name+" key", fmt.Sprintf("wrong key: this host has %08x, but %s sends with %08x", ring.Send.ID(), o.address, o.id),
				"copy "+path+" from that host")
		}
	}
	return explained
}

// reportWrongInterface does nothing, and returns false, unless the upstream is on another interface's subnet.
func (d *doctor) reportWrongInterface() bool {
	here := d.tap.Interface.Name
	there, subnet := d.upstreamInterface()
	if there == "" || there == here {
		return false
	}
	d.say(Fault, "interface", fmt.Sprintf("wrong interface: nothing of this cluster is heard on %s, and the upstream's address is on %s", here, there),
		fmt.Sprintf("set network.interface = %q", subnet))
	return true
}

func (d *doctor) reportSilence() {
	d.say(Fault, "network", "nothing of this cluster is heard on "+d.tap.Interface.Name,
		"start its members; if they run, check that network.interface selects their LAN, that the groups are those in their file, and that the switch and this host's firewall pass multicast and IGMP")
}

func (d *doctor) checkPeer(p *peer, explained map[bool]bool) {
	testable := func(a wire.Audience) bool { return !explained[a == wire.Control] }
	switch {
	case !slices.ContainsFunc(p.sends, testable):
		d.say(Skipped, p.title, "it cannot be checked with the wrong key", "")
		return
	case p.passes(full):
		d.say(OK, p.title, fmt.Sprintf("%s, %s; full datagrams pass to it (%s) and from it (%s)", p.address, p.presence.Version,
			names(slices.DeleteFunc(slices.Clone(p.hears), func(a wire.Audience) bool { return !p.listens(a) })), names(p.sends)), "")
		return
	case d.cfg.IsQuorum():
		d.checkHost(p)
		return
	case !p.address.IsValid():
		d.say(Fault, p.title, "no answer, and nothing from it on "+d.describe(p.sends...),
			"start it; if it runs, check that the switch and this host's firewall pass that, and run doctor on its host")
		return
	}
	for _, a := range p.sends {
		if testable(a) && p.from[a] == nothing && (a == wire.Control || p.answers(a)) {
			d.say(Fault, p.title, "blocked: "+d.describe(a)+" does not pass from it to this host", d.cure(a, "this host's"))
		}
	}
	for _, a := range p.hears {
		if testable(a) && p.to[a] == nothing && p.listens(a) {
			d.reportUnanswered(p, a)
		}
	}
	for _, a := range p.hears {
		if p.to[a] == small {
			d.reportSmall(p)
			break
		}
	}
}

func (d *doctor) reportSmall(p *peer) {
	mtu := min(d.cfg.Network.MTU, d.tap.Interface.MTU)
	d.say(Fault, p.title, fmt.Sprintf("small datagrams pass between it and this host, but not those of %d bytes", mtu),
		"lower network.mtu on every host, or raise the MTU of both hosts and of the switch")
}

// answers reports whether any ping under a's key came back.
func (p *peer) answers(a wire.Audience) bool {
	return slices.ContainsFunc(p.hears, func(b wire.Audience) bool { return (a == wire.Control) == (b == wire.Control) && p.to[b] > nothing })
}

func (d *doctor) reportUnanswered(p *peer, a wire.Audience) {
	ours, back := d.keys.Data, wire.Confirms
	if a == wire.Control {
		ours, back = d.keys.Control, wire.Control
	}
	switch {
	case !p.answers(a) && p.from[back] > nothing && p.sendsKey[back] != ours.Send.ID():
		d.say(Fault, p.title, fmt.Sprintf("wrong key: it sends with %08x, and does not answer this host's %08x", p.sendsKey[back], ours.Send.ID()),
			"copy this host's key file to it and reload it: a step of the rotation has not reached it")
	case p.answers(a) || p.from[back] > nothing:
		d.say(Fault, p.title, "blocked: "+d.describe(a)+" does not pass from this host to it", d.cure(a, "its"))
	case a != wire.Control: // Otherwise the way back is blocked, and has been reported.
		d.say(Fault, p.title, "no answer on "+d.describe(a), "compare `understudy keys list` on both hosts; if they agree, "+d.cure(a, "each host's"))
	}
}

func (d *doctor) cure(a wire.Audience, whose string) string {
	to := route.Group(d.cfg, a)
	cure := fmt.Sprintf("let %s firewall pass UDP to %s", whose, to)
	if to.Addr().IsMulticast() {
		cure += " and IGMP, and check the switch's filters and IGMP snooping"
	}
	return cure
}

func (d *doctor) describe(audiences ...wire.Audience) string {
	if len(audiences) > 1 {
		return "any group"
	}
	a := audiences[0]
	if a == wire.Forwards {
		return fmt.Sprintf("upstream.address (%s)", route.Group(d.cfg, a))
	}
	return fmt.Sprintf("the %s group (%s)", a, route.Group(d.cfg, a))
}

func names(audiences []wire.Audience) string {
	var list []string
	for _, a := range audiences {
		list = append(list, a.String())
	}
	return strings.Join(list, ", ")
}
