// Package route says where a process listens and where its datagrams go: to
// multicast groups in a pair, and to single hosts in a quorum. The loop, the
// wiretap and the simulator each take a Router from New, and never ask which it is.
package route

import (
	"net/netip"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Router belongs to one process. One goroutine may call Note while another calls Find.
type Router interface {
	// Endpoints returns the sockets that a process at the local address needs.
	Endpoints(local netip.Addr, hear, send []wire.Audience) []Endpoint
	// Note learns from authentic datagrams where their senders are.
	Note(now mono.Time, datagrams []wire.Datagram)
	// Find returns where to send a datagram, valid until the next call. The roster
	// names nodes besides those in the file. A host whose name has not resolved is left out.
	Find(now mono.Time, route wire.Route, roster wire.Roster) []netip.AddrPort
	// MoveUpstream and MoveNode give a new address to a host of the file, where the
	// node has the given index. They must not run while Find or its result is in use.
	MoveUpstream(to netip.AddrPort)
	MoveNode(index int, to netip.AddrPort)
	// Unicast reports whether datagrams for different processes of one audience may
	// go to different places, and so cannot share a burst.
	Unicast() bool
}

// An Endpoint describes one socket. Several may hear the same audience, but only
// one sends to it.
type Endpoint struct {
	At      netip.AddrPort // It is a group to join, or an address to bind. Port zero is any.
	Setting string         // At comes from this key in the file.

	Listens bool
	Hears   wire.Audience // It applies only to a socket that listens.
	Sends   []wire.Audience
	Trials  bool // It sends the datagrams that may find nobody at their address.
}

// New returns the router for a process of the cluster. Node is the address of a
// quorum's node, and zero for any other party.
func New(cfg *config.Config, node netip.AddrPort) Router {
	if cfg.IsQuorum() {
		return newBook(cfg, node)
	}
	return newGroups(cfg)
}

// anyPort is an endpoint that nobody needs to find by the file.
func anyPort(local netip.Addr) Endpoint {
	return Endpoint{At: netip.AddrPortFrom(local, 0), Setting: "network.interface"}
}

// isUnresolved reports whether an address stands for a name, and has only its port.
func isUnresolved(a netip.AddrPort) bool { return !a.IsValid() && a.Port() != 0 }
