package doctor

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// quorumChecks are for a cluster without multicast, where a peer is heard only when it answers.
type quorumChecks struct{ *doctor }

func (d quorumChecks) learnMembers(ctx context.Context) {
	if d.keys.Control.Send == (seal.Key{}) {
		d.say(Skipped, "members", "asking for them needs the control key, so the file's nodes are checked", "")
		return
	}
	client, err := admin.Dial(d.cfg)
	if err != nil {
		return // The next check says why.
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil {
		d.say(Warning, "members", err.Error(), "")
		return
	}
	var nodes []config.Node
	var list []string
	same := len(members) == len(d.cfg.Nodes)
	for _, m := range members {
		nodes, list = append(nodes, config.Node{Name: m.Name, Address: m.Address}), append(list, m.Name+"="+m.Address.String())
		same = same && slices.ContainsFunc(d.cfg.Nodes, func(n config.Node) bool { return n.Name == m.Name && (n.Address == m.Address || !n.Address.IsValid()) })
	}
	d.cfg.Nodes = nodes
	if same {
		d.say(OK, "members", "as in the file", "")
		return
	}
	d.say(Warning, "members", fmt.Sprintf("the quorum has %v, unlike the file", list),
		"bring the [[node]] tables up to date: this host finds the quorum only while one of them is right")
}

func (quorumChecks) checkFlags(*net.Interface) bool { return true }

func (quorumChecks) checkSwitch(context.Context) {}

func (quorumChecks) nodePaths(groups []wire.Audience) (hears, sends []wire.Audience) {
	for _, a := range groups {
		if a == wire.Control || a == wire.Requests {
			hears, sends = append(hears, a), append(sends, route.Reverse(a))
		}
	}
	return hears, sends
}

// reportSilence gives each peer a finding of its own, which names its address.
func (d quorumChecks) reportSilence(peers []*peer, explained map[bool]bool) {
	for _, p := range peers {
		d.checkPeer(p, explained)
	}
}

func (d quorumChecks) reportBlocked(p *peer, _ func(wire.Audience) bool) {
	for _, a := range p.hears {
		to := d.cfg.Upstream.Address
		if a != wire.Forwards {
			to = route.Listening(p.node, a)
		}
		switch p.to[a] {
		case nothing:
			d.say(Fault, p.title, "no answer from "+to.String(),
				"start it; if it runs, let the firewalls pass UDP to that address and back, and compare the cluster number and `understudy keys list` on both hosts; "+d.reversePathCure())
		case small:
			d.reportSmall(p)
			return
		case full:
		}
	}
}
