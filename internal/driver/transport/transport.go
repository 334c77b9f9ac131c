// Package transport is the sockets under a loop or a wiretap, behind an interface
// that moves whole batches, so that a network in memory can stand in for the kernel's.
package transport

import (
	"net"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// A Transport opens one process's sockets, and waits for them. Any goroutine may
// call Link and SetDeadline; the rest is for one at a time.
type Transport interface {
	// Link returns this host's interface to the cluster, as it is now.
	Link() (Link, error)
	// Open joins a group or binds an address. Unless only is wire.Everyone, the
	// socket may drop a group's datagrams for other processes.
	Open(link Link, at netip.AddrPort, only wire.Address) (Socket, error)

	// These do what the methods of a mcast.Poller do.
	Watch(s Socket, id int) error
	Ignore(s Socket)
	Mute(id int)
	Expect()
	Stay()
	SetDeadline(t time.Time)
	Wait() (ready mcast.Ready, expired bool)
	Close()
}

// A Socket does what a mcast.Socket does.
type Socket interface {
	Read(b *mcast.Batch) int
	Write(bursts []mcast.Burst) error
	Buffer() int
	Drops() uint64
	Close()
}

// A Link is a host's interface to the cluster.
type Link struct {
	Interface *net.Interface
	Addr      netip.Addr
	// NoOffload keeps the sockets opened on it from using segmentation offload.
	NoOffload bool
}
