package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/pair"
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
	port     uint16
	listener net.Listener
	target   pair.Watch
	cancel   context.CancelFunc
}

// newPeerWatch listens on the given port, or any if it is zero. After an error the
// watch can still watch.
func newPeerWatch(port uint16) (*peerWatch, error) {
	v := &peerWatch{cancel: func() {}}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: int(port)})
	if err != nil {
		return v, err
	}
	v.listener, v.port = listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
	go v.hold()
	return v, nil
}

func (v *peerWatch) hold() {
	var held [maxWatchers]net.Conn
	release := func(c net.Conn) {
		if c != nil {
			_ = c.Close()
		}
	}
	for i := 0; ; i = (i + 1) % maxWatchers {
		conn, err := v.listener.Accept()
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

// watch calls died if the target's process dies, unless another target comes first.
func (v *peerWatch) watch(target pair.Watch, died func()) {
	v.cancel()
	v.target = target
	if target == (pair.Watch{}) {
		return
	}
	var ctx context.Context
	ctx, v.cancel = context.WithCancel(context.Background())
	go func() {
		if awaitDeath(ctx, target.Address.String()) {
			died()
		}
	}()
}

// awaitDeath takes only a refusal straight after a lost connection as proof. A
// firewall may refuse from the start, and may cut a connection to a live process.
func awaitDeath(ctx context.Context, address string) bool {
	// A dying process may accept once or twice more before its listener closes.
	const quickRedials = 8
	dialer := net.Dialer{Timeout: time.Second}
	for quick := 0; ctx.Err() == nil; quick-- {
		conn, err := dialer.DialContext(ctx, "tcp4", address)
		if quick > 0 && errors.Is(err, syscall.ECONNREFUSED) {
			return true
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
	return false
}

func (v *peerWatch) close() {
	v.cancel()
	if v.listener != nil {
		_ = v.listener.Close()
	}
}
