package loop

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/net/bpf"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// A network is this host's interface to the cluster, or why it has none.
type network struct {
	iface *net.Interface
	addr  netip.Addr
	err   error
}

func findNetwork(cfg *config.Config) (n network) {
	n.iface, n.addr, n.err = cfg.Interface()
	if n.err == nil && n.iface.MTU < wire.MinDatagram+wire.IPOverhead {
		n.err = fmt.Errorf("network.interface: %s has an MTU of %d: raise it to %d or more", n.iface.Name, n.iface.MTU, wire.MinDatagram+wire.IPOverhead)
	}
	return n
}

func (n network) same(other network) bool {
	if n.err != nil || other.err != nil {
		return n.err != nil && other.err != nil && n.err.Error() == other.err.Error()
	}
	return n.iface.Index == other.iface.Index && n.iface.MTU == other.iface.MTU && n.addr == other.addr
}

type sockets struct {
	network
	options mcast.Options
	// One for each audience, so that neither a flood of data nor datagrams that
	// wait for an absent upstream's address can crowd out heartbeats.
	in, out [wire.Audiences]*mcast.Socket
}

func destination(cfg *config.Config, a wire.Audience) netip.AddrPort {
	n := &cfg.Network
	return [wire.Audiences]netip.AddrPort{
		wire.Control: n.ControlGroup, wire.Requests: n.RequestGroup, wire.Forwards: cfg.Upstream.Address,
		wire.Responses: n.ResponseGroup, wire.Confirms: n.ConfirmGroup,
	}[a]
}

// connect replaces the sockets with ones on n, or with none if n is no network.
func (l *Loop) connect(n network) error {
	l.replace(nil)
	if n.err != nil {
		l.setOffline(n.err)
		return nil
	}
	s := &sockets{network: n, options: mcast.Options{Interface: n.iface, Buffer: l.Env.Config.Network.SocketBuffer}}
	if err := l.open(s); err != nil {
		l.close(s)
		l.setOffline(err)
		return err
	}
	l.replace(s)
	l.setOffline(nil)
	return nil
}

func (l *Loop) open(s *sockets) (err error) {
	if l.routing != nil {
		return l.openUnicast(s)
	}
	for _, a := range l.opts.Send {
		s.out[a], err = mcast.Bind(netip.AddrPortFrom(s.addr, 0), s.options)
		if err != nil {
			return err
		}
	}
	for _, a := range l.opts.Hear {
		if err := l.hear(s, a, onlyFor(l.Env.Self.Address())); err != nil {
			return err
		}
	}
	return nil
}

func (l *Loop) hear(s *sockets, a wire.Audience, filter []bpf.Instruction) (err error) {
	to := destination(l.Env.Config, a)
	switch a {
	case wire.Forwards:
		s.in[a], err = mcast.Bind(to, s.options)
		if errors.Is(err, syscall.EADDRNOTAVAIL) {
			err = fmt.Errorf("upstream.address: %s is not this host's: run the upstream there, or correct the address", to.Addr())
		}
	case wire.Responses:
		s.in[a], err = mcast.Join(to, filter, s.options)
	default:
		s.in[a], err = mcast.Join(to, nil, s.options)
	}
	if err != nil {
		return err
	}
	return l.poller.Watch(s.in[a], int(a))
}

// onlyFor makes the kernel drop datagrams for other terminals, so that they do
// not wake this one. Half the address is enough to spare us nearly all.
func onlyFor(self wire.Address) []bpf.Instruction {
	const udpHeader = 8
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: udpHeader + wire.ToOffset + 4, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(self), SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(wire.Everyone), SkipTrue: 1},
		bpf.RetConstant{Val: 0},
		bpf.RetConstant{Val: 1 << 16},
	}
}

func (l *Loop) replace(s *sockets) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.Lock()
	defer l.Unlock()
	if l.sockets != nil {
		l.close(l.sockets)
	}
	l.sockets, l.napping = s, false
	if s != nil {
		size := min(l.Env.Config.Network.MTU, s.iface.MTU) - wire.IPOverhead
		l.Env.Out.Resize(size)
		l.sealing.Resize(size)
	}
}

func (l *Loop) close(s *sockets) {
	all := append(s.in[:], s.out[:]...)
	for i, socket := range all {
		if socket != nil && slices.Index(all, socket) == i { // Without multicast, one serves both ways.
			l.poller.Ignore(socket)
			socket.Close()
		}
	}
}
