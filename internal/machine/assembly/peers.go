package assembly

import (
	"iter"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/pathmtu"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// ways say whom a node exchanges frames with, besides its terminals.
type ways struct {
	nodes    wire.Audience // Frames for another node go to this audience.
	upstream bool          // The upstream is on the network, and is no connector.
}

// peers lists the processes to which the node's paths must be gauged. Arbiters and
// operators are not among them, since they get only datagrams that pass everywhere.
func (n *Node) peers(now mono.Time) iter.Seq[pathmtu.Peer] {
	return func(yield func(pathmtu.Peer) bool) {
		if n.ways.upstream && !yield(pathmtu.Peer{Route: wire.Route{Audience: wire.Forwards}, Party: wire.PartyUpstream}) {
			return
		}
		for _, p := range n.Member.Peers() {
			route := wire.Route{Audience: n.ways.nodes, To: p.Sender.Address()}
			arbiter := slices.ContainsFunc(n.Member.Config.Arbiters, func(a config.Arbiter) bool { return a.Name == p.Name })
			if !arbiter && !yield(pathmtu.Peer{Route: route, Party: wire.PartyMember, Name: p.Name}) {
				return
			}
		}
		n.Contacts.Terminals(now, yield)
	}
}
