package transport

import (
	"net/netip"

	"golang.org/x/net/bpf"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// udp is the kernel's transport.
type udp struct {
	*mcast.Poller
	cfg  *config.Config
	link linkFinder
}

// New returns the transport for a process of the cluster. The caller must close it.
func New(cfg *config.Config) (Transport, error) {
	poller, err := mcast.NewPoller()
	if err != nil {
		return nil, err
	}
	return &udp{Poller: poller, cfg: cfg}, nil
}

func (u *udp) Link() (Link, error) { return u.link.find(u.cfg) }

func (u *udp) Open(link Link, at netip.AddrPort, only wire.Address) (Socket, error) {
	opts := mcast.Options{Interface: link.Interface, Buffer: u.cfg.Network.SocketBuffer, NoOffload: link.NoOffload}
	if at.Addr().IsMulticast() {
		return mcast.Join(at, onlyFor(only), opts)
	}
	socket, err := mcast.Bind(at, opts)
	if err != nil {
		return nil, err
	}
	return mindCarrier(socket, link, at.Port() != 0)
}

func (u *udp) Watch(s Socket, id int) error { return u.Poller.Watch(kernelSocket(s), id) }

func (u *udp) Ignore(s Socket) { u.Poller.Ignore(kernelSocket(s)) }

func kernelSocket(s Socket) *mcast.Socket {
	if wrapper, ok := s.(interface{ unwrap() *mcast.Socket }); ok {
		return wrapper.unwrap()
	}
	return s.(*mcast.Socket)
}

func (u *udp) Expect() {
	if !u.cfg.Network.NoBusyPoll {
		u.Poller.Expect()
	}
}

// onlyFor makes the kernel drop datagrams for other processes, so that they do
// not wake this one. Half the address is enough to spare us nearly all.
func onlyFor(self wire.Address) []bpf.Instruction {
	if self == wire.Everyone {
		return nil
	}
	const udpHeader = 8
	const accept, drop = 1 << 16, 0
	return []bpf.Instruction{
		// A datagram of another version is let through, so that the process can say so.
		bpf.LoadAbsolute{Off: udpHeader, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: wire.Version, SkipTrue: 6},
		bpf.LoadAbsolute{Off: udpHeader + wire.ToOffset + 4, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(wire.Everyone), SkipTrue: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(self), SkipTrue: 2},
		// The backup's copy of a response has the terminal's address too.
		bpf.LoadAbsolute{Off: udpHeader + wire.RoleOffset, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: uint32(wire.ToTerminal) << 4, SkipTrue: 1},
		bpf.RetConstant{Val: drop},
		bpf.RetConstant{Val: accept},
	}
}
