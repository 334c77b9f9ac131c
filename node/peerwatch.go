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
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// maxWatchers bounds the connections held. The oldest gives way, and redials.
	maxWatchers = 16
	redialEvery = 100 * time.Millisecond
)

// A peerWatch lets each node learn of the other's death at once. It holds an idle TCP
// connection, on which nothing is ever sent; when the process dies, its kernel
// closes the connection and refuses the next.
type peerWatch struct {
	host     host.Host
	died     func(wire.Sender)
	listener net.Listener
	target   pair.Watch
	cancel   context.CancelFunc
}

// newPeerWatch returns a watch that calls died, on a goroutine of its own.
func newPeerWatch(h host.Host, died func(wire.Sender)) *peerWatch {
	return &peerWatch{host: h, died: died, cancel: func() {}}
}

// listen lets the peer watch this node on the given port, or on any if it is zero,
// and returns the port. After an error this node can still watch its peer.
func (w *peerWatch) listen(port uint16) (uint16, error) {
	listener, err := w.host.Listen(port)
	if err != nil {
		return 0, err
	}
	w.listener = listener
	address, err := netip.ParseAddrPort(listener.Addr().String())
	if err != nil {
		return 0, err
	}
	go w.hold()
	return address.Port(), nil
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
func (w *peerWatch) watch(target pair.Watch) {
	if target == w.target {
		return
	}
	w.cancel()
	w.target = target
	if target == (pair.Watch{}) {
		return
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	go w.await(ctx, target)
}

// await takes only a refusal straight after a lost connection as proof. A
// firewall may refuse from the start, and may cut a connection to a live process.
func (w *peerWatch) await(ctx context.Context, target pair.Watch) {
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
