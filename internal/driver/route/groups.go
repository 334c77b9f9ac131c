package route

import (
	"net/netip"
	"slices"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// groups is a pair's router. The file gives each audience one address, which is a
// multicast group for all but the upstream.
type groups [wire.Audiences]netip.AddrPort

func newGroups(cfg *config.Config) *groups {
	n := &cfg.Network
	return &groups{
		wire.Control: n.ControlGroup, wire.Requests: n.RequestGroup, wire.Forwards: cfg.Upstream.Address,
		wire.Responses: n.ResponseGroup, wire.Confirms: n.ConfirmGroup,
	}
}

// Group returns the address that a pair's file gives an audience.
func Group(cfg *config.Config, a wire.Audience) netip.AddrPort { return newGroups(cfg)[a] }

// Endpoints gives each audience sockets of its own, so that neither a flood of data
// nor datagrams that wait for an absent upstream's address can crowd out heartbeats.
func (g *groups) Endpoints(local netip.Addr, hear, send []wire.Audience) (list []Endpoint) {
	for _, a := range send {
		e := anyPort(local)
		e.Sends = []wire.Audience{a}
		// Nodes answer a terminal by unicast to the socket that its requests come from.
		if a == wire.Requests && slices.Contains(hear, wire.Responses) {
			e.Listens, e.Hears = true, wire.Responses
		}
		list = append(list, e)
	}
	if slices.Contains(send, wire.Responses) {
		e := anyPort(local)
		e.Trials = true
		list = append(list, e)
	}
	for _, a := range hear {
		e := Endpoint{At: g[a], Setting: "network." + a.String() + "_group", Listens: true, Hears: a}
		if a == wire.Forwards {
			e.Setting = "upstream.address"
		}
		list = append(list, e)
	}
	return list
}

func (*groups) Note(mono.Time, []wire.Datagram) {}

func (g *groups) Find(_ mono.Time, route wire.Route, _ wire.Roster) []netip.AddrPort {
	if isUnresolved(g[route.Audience]) {
		return nil
	}
	return g[route.Audience : route.Audience+1]
}

func (g *groups) MoveUpstream(to netip.AddrPort) { g[wire.Forwards] = to }

func (*groups) MoveNode(int, netip.AddrPort) {}

func (*groups) Unicast() bool { return false }
