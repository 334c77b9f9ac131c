package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/wire"
)

// pairChecks are for a cluster that uses multicast groups.
type pairChecks struct{ *doctor }

func (pairChecks) learnMembers(context.Context) {}

func (d pairChecks) checkFlags(iface *net.Interface) bool {
	if iface.Flags&(net.FlagMulticast|net.FlagLoopback) == 0 {
		d.say(Fault, "interface", iface.Name+" has multicast off", "run `ip link set "+iface.Name+" multicast on`")
		return false
	}
	return true
}

func (pairChecks) nodePaths(groups []wire.Audience) (hears, sends []wire.Audience) {
	return groups, groups
}

func (d pairChecks) reportSilence(_ []*peer, explained map[bool]bool) {
	if len(explained) == 0 {
		d.say(Fault, "network", "nothing of this cluster is heard on "+d.tap.Interface.Name,
			"start its members; if they run, check that network.interface selects their LAN, that the groups are those in their file, and that the switch and this host's firewall pass multicast and IGMP")
	}
}

func (d pairChecks) reportBlocked(p *peer, testable func(wire.Audience) bool) {
	if !p.address.IsValid() {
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

// answers reports whether any ping under a's key came back.
func (p *peer) answers(a wire.Audience) bool {
	return slices.ContainsFunc(p.hears, func(b wire.Audience) bool { return (a == wire.Control) == (b == wire.Control) && p.to[b] > nothing })
}

func (d pairChecks) reportUnanswered(p *peer, a wire.Audience) {
	ours, back := d.keys.Data, wire.Confirms
	if a == wire.Control {
		ours, back = d.keys.Control, wire.Control
	}
	id := ours.Send.ID()
	if a != wire.Control && d.keys.Terminal.Issued() {
		id, back = d.keys.Terminal.From, wire.Responses
	}
	switch {
	case !p.answers(a) && p.from[back] > nothing && p.sendsKey[back] != id:
		d.say(Fault, p.title, fmt.Sprintf("wrong key: it sends with %08x, and does not answer this host's %08x", p.sendsKey[back], id),
			"copy this host's key file to it and reload it: a step of the rotation has not reached it")
	case p.answers(a) || p.from[back] > nothing:
		d.say(Fault, p.title, "blocked: "+d.describe(a)+" does not pass from this host to it", d.cure(a, "its"))
	case a != wire.Control: // Otherwise the way back is blocked, and has been reported.
		d.say(Fault, p.title, "no answer on "+d.describe(a), "compare `understudy keys list` on both hosts; if they agree, "+d.cure(a, "each host's"))
	}
}

func (d pairChecks) cure(a wire.Audience, whose string) string {
	to := route.Group(d.cfg, a)
	cure := fmt.Sprintf("let %s firewall pass UDP to %s", whose, to)
	if to.Addr().IsMulticast() {
		cure += " and IGMP, and check the switch's filters and IGMP snooping"
	}
	return cure
}

func (d pairChecks) describe(audiences ...wire.Audience) string {
	if len(audiences) > 1 {
		return "any group"
	}
	a := audiences[0]
	if a == wire.Forwards {
		return fmt.Sprintf("upstream.address (%s)", route.Group(d.cfg, a))
	}
	return fmt.Sprintf("the %s group (%s)", a, route.Group(d.cfg, a))
}

// checkSwitch listens for an IGMP querier.
func (d pairChecks) checkSwitch(ctx context.Context) {
	const check = "querier"
	if d.tap.Interface.Flags&net.FlagLoopback != 0 {
		d.say(Skipped, check, "the loopback interface needs none", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, d.QuerierWait)
	defer cancel()
	switch from, err := findQuerier(ctx, d.tap.Interface); {
	case errors.Is(err, os.ErrPermission):
		d.say(Skipped, check, "listening for IGMP queries needs CAP_NET_RAW", "run doctor as root")
	case err != nil:
		d.say(Skipped, check, err.Error(), "")
	case from.IsValid():
		d.say(OK, check, "IGMP queries come from "+from.String(), "")
	default:
		d.say(Warning, check, fmt.Sprintf("no IGMP query came in %v; without a querier, a snooping switch stops the groups some minutes after they start", d.QuerierWait),
			"make sure with --querier-wait 130s; if none comes, turn on the switch's IGMP querier, or turn its snooping off")
	}
}
