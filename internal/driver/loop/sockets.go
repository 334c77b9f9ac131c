package loop

import (
	"fmt"

	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A network is this host's link to the cluster, or why it has none.
type network struct {
	transport.Link
	err error
}

func (l *Loop) findNetwork() (n network) {
	const least = wire.MinDatagram + wire.IPOverhead
	n.Link, n.err = l.transport.Link()
	if n.err == nil && n.Interface.MTU < least {
		n.err = fmt.Errorf("network.interface: %s has an MTU of %d: raise it to %d or more", n.Interface.Name, n.Interface.MTU, least)
	}
	return n
}

func (n network) same(other network) bool {
	if n.err != nil || other.err != nil {
		return n.err != nil && other.err != nil && n.err.Error() == other.err.Error()
	}
	return n.Interface.Index == other.Interface.Index && n.Interface.MTU == other.Interface.MTU && n.Addr == other.Addr
}

// connect replaces the sockets with ones on n, or with none if n is no network.
func (l *Loop) connect(n network) error {
	l.replace(nil)
	if n.err != nil {
		l.setOffline(n.err)
		return nil
	}
	s := transport.NewSockets(l.transport, n.Link)
	err := s.Open(l.router.Endpoints(n.Addr, l.opts.Hear, l.opts.Send), l.Env.Self.Address())
	if err == nil {
		l.replace(s)
	}
	l.setOffline(err)
	return err
}

func (l *Loop) replace(s *transport.Sockets) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.Lock()
	defer l.Unlock()
	if l.sockets != nil {
		l.sockets.Close()
	}
	l.sockets, l.napping, l.joined = s, false, false
	if s != nil {
		size := l.sealer.OutboxSize(min(l.Env.Config.Network.MTU, s.Interface.MTU))
		l.Env.Out.Resize(size)
		l.sealing.Resize(size)
	}
}
