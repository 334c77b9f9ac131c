package node

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxWatchers bounds the connections held. The oldest gives way, and redials.
	maxWatchers = 16
	redialEvery = 100 * time.Millisecond
)

// A peerWatch lets a node learn of another's death at once. It holds an idle TCP
// connection, on which nothing is ever sent; when the process dies, its kernel
// closes the connection and refuses the next.
type peerWatch struct {
	host     host.Host
	died     func(wire.Sender) // It is called on a goroutine of its own.
	listener net.Listener
	port     uint16 // It is zero if nobody can watch this node.
	target   member.Watch
	cancel   context.CancelFunc
}

// startWatching comes before the machines are made, since their heartbeats name the port.
func (s *shell) startWatching() (stop func()) {
	s.peers = &peerWatch{host: s.host, died: s.onPeerDeath, cancel: func() {}}
	err := s.peers.listen(s.self.WatchPort)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		// Most likely this is a second process under the name, which will be told so.
		s.opts.Logger.Warn().Err(err).Msg("cannot listen on watch_port; if this node dies, its peer must wait for missed heartbeats")
	}
	return s.peers.close
}

func (s *shell) onPeerDeath(peer wire.Sender) {
	s.loop.Lock()
	s.node.Core.PeerDied(peer)
	s.loop.Unlock()
	s.loop.Kick()
}

// listen lets others watch this node on the given port, or on any if it is zero.
// After an error this node can still watch them.
func (w *peerWatch) listen(port uint16) error {
	listener, err := w.host.Listen(port)
	if err != nil {
		return err
	}
	w.listener = listener
	address, err := netip.ParseAddrPort(listener.Addr().String())
	if err != nil {
		return err
	}
	w.port = address.Port()
	go w.hold()
	return nil
}

func (w *peerWatch) hold() {
	var held [maxWatchers]net.Conn
	release := func(c net.Conn) {
		if c != nil {
			_ = c.Close()
		}
	}
	for i := 0; ; i = (i + 1) % maxWatchers {
		conn, err := w.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			time.Sleep(redialEvery)
			continue
		}
		release(held[i])
		held[i] = conn
	}
	for _, c := range held {
		release(c)
	}
}

// watch turns to the target, unless it is watched already. Zero is no target.
func (w *peerWatch) watch(target member.Watch) {
	if target == w.target {
		return
	}
	w.cancel()
	w.target = target
	if target == (member.Watch{}) {
		return
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	go w.await(ctx, target)
}

// await takes only a refusal straight after a lost connection as proof. A
// firewall may refuse from the start, and may cut a connection to a live process.
func (w *peerWatch) await(ctx context.Context, target member.Watch) {
	// A dying process may accept once or twice more before its listener closes.
	const quickRedials = 8
	for quick := 0; ctx.Err() == nil; quick-- {
		conn, err := w.host.Dial(ctx, target.Address)
		if quick > 0 && errors.Is(err, syscall.ECONNREFUSED) {
			w.died(target.Sender)
			return
		}
		if err == nil {
			since := time.Now()
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			_, _ = io.Copy(io.Discard, conn)
			stop()
			_ = conn.Close()
			if time.Since(since) > time.Millisecond {
				quick = quickRedials
			}
		}
		if quick <= 1 {
			time.Sleep(redialEvery)
		}
	}
}

func (w *peerWatch) close() {
	w.cancel()
	if w.listener != nil {
		_ = w.listener.Close()
	}
}
