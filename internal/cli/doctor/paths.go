package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// checkPaths reports whether every path passes.
func (d *doctor) checkPaths(ctx context.Context) bool {
	s := d.newSurvey()
	s.run(ctx)
	if !d.checkIssuedKey(s) {
		return false
	}
	explained := d.checkStrangers(s)
	silent := !slices.ContainsFunc(s.peers, func(p *peer) bool { return p.address.IsValid() })
	// The wrong interface also makes sends fail, and no firewall is to blame for that.
	if silent && len(explained) == 0 && d.reportWrongInterface() {
		return false
	}
	if s.sendErr != nil {
		d.say(Fault, "network", s.sendErr.Error(), "let this host's firewall and routes pass UDP to that address")
	}
	if silent {
		d.mode.reportSilence(s.peers, explained)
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
		case o.verdict == seal.OtherVersion:
			explained[false], explained[true] = !opened(false), !opened(true)
			d.say(Fault, "version", fmt.Sprintf("%s speaks version %d of the wire, and this program %d", o.address, o.id, wire.Version),
				"run one release on every host; the changelog has the steps")
		case explained[o.control]:
		case o.verdict == seal.OtherCluster:
			explained[false], explained[true] = true, true
			d.say(Fault, "file", fmt.Sprintf("wrong cluster: %s sends on these groups for cluster %d, and this file says %d", o.address, o.id, d.cfg.Cluster),
				"copy the file from that host")
		case !o.control && d.keys.Terminal.Issued():
			if !opened(false) {
				explained[false] = true
				d.say(Fault, "terminal key", fmt.Sprintf("wrong key: it comes from data key %08x, but %s sends with %08x", d.keys.Terminal.From, o.address, o.id),
					"issue it again, where the cluster's data key is")
			}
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

func (d *doctor) checkPeer(p *peer, explained map[bool]bool) {
	testable := func(a wire.Audience) bool { return !explained[a == wire.Control] }
	switch {
	case !slices.ContainsFunc(p.sends, testable):
		d.say(Skipped, p.title, "it cannot be checked with the wrong key", "")
	case p.passes(full):
		d.say(OK, p.title, fmt.Sprintf("%s, %s; full datagrams pass to it (%s) and from it (%s)", p.address, p.presence.Version,
			names(slices.DeleteFunc(slices.Clone(p.hears), func(a wire.Audience) bool { return !p.listens(a) })), names(p.sends)), "")
	default:
		d.mode.reportBlocked(p, testable)
		d.suspectReversePath(p)
	}
}

// suspectReversePath speaks up if a host is heard, and nothing from here reaches it.
// That is how a strict rp_filter there looks, which no firewall's counter would show.
func (d *doctor) suspectReversePath(p *peer) {
	if p.address.IsValid() && !slices.ContainsFunc(p.hears, func(a wire.Audience) bool { return p.to[a] != nothing }) {
		d.say(Warning, p.title, "its host may drop all that this one sends, by a strict rp_filter", d.reversePathCure())
	}
}

func (d *doctor) reversePathCure() string {
	return fmt.Sprintf("on that host, `ip route get %s` must name the cluster's interface, or else rp_filter must be 2 there", d.tap.Addr)
}

func (d *doctor) reportSmall(p *peer) {
	mtu := min(d.cfg.Network.MTU, d.tap.Interface.MTU)
	d.say(Fault, p.title, fmt.Sprintf("small datagrams pass between it and this host, but not those of %d bytes", mtu),
		narrowCure)
}

const narrowCure = "raise the MTU of both hosts and of all between them, or lower network.mtu on every host"

// checkNodePaths asks the nodes, which know of the paths that do not end at this host.
func (d *doctor) checkNodePaths(ctx context.Context) {
	if d.keys.Control.Send == (seal.Key{}) {
		return
	}
	client, err := admin.Dial(d.cfg)
	if err != nil {
		return // An earlier check has said why.
	}
	defer client.Close()
	status, err := client.Status(ctx)
	if err != nil {
		return // An earlier check has said that the cluster does not answer.
	}
	for _, path := range status.NarrowPaths() {
		d.say(Warning, "mtu", path, narrowCure)
	}
}

func names(audiences []wire.Audience) string {
	var list []string
	for _, a := range audiences {
		list = append(list, a.String())
	}
	return strings.Join(list, ", ")
}
