// Package host is the one way from a shell to the computer that it runs on: its
// network, keys and disks. A test cluster supplies its own through the context.
package host

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/journal"
)

// A Host gives a party all that it uses outside its own memory.
type Host struct {
	// NewLoop loads the keys and opens the sockets.
	NewLoop func(loop.Options) (*loop.Loop, error)
	// OpenDir opens and locks a journal's directory within a state directory.
	OpenDir func(state, name string) (journal.Dir, error)
	// Listen and Dial carry the TCP connection through which each node of a pair
	// learns of the other's death. If Listen returns [errors.ErrUnsupported], the
	// nodes go by missed heartbeats alone.
	Listen func(port uint16) (net.Listener, error)
	Dial   func(context.Context, netip.AddrPort) (net.Conn, error)
}

// Real returns the computer that the process runs on.
func Real() Host {
	return Host{
		NewLoop: loop.New,
		OpenDir: journal.OpenDir,
		Listen: func(port uint16) (net.Listener, error) {
			return net.ListenTCP("tcp4", &net.TCPAddr{Port: int(port)})
		},
		Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			dialer := net.Dialer{Timeout: time.Second}
			return dialer.DialContext(ctx, "tcp4", to.String())
		},
	}
}

type key struct{}

// With returns a context under which parties run on h.
func With(ctx context.Context, h Host) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns the host that [With] gave the context, or else the real one.
func From(ctx context.Context) Host {
	if h, ok := ctx.Value(key{}).(Host); ok {
		return h
	}
	return Real()
}
