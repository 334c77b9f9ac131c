package member

import (
	"net/netip"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A Watch names a peer's process, and where its kernel will report its death.
// The zero value watches nothing.
type Watch struct {
	Sender  wire.Sender
	Address netip.AddrPort
}

// Watch returns the watch on a peer that has announced the given TCP port.
func (p *Peer) Watch(port uint16) Watch {
	if !p.Up || port == 0 {
		return Watch{}
	}
	return Watch{p.Sender, netip.AddrPortFrom(p.Source, port)}
}
