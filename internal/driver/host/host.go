// Package host is the one way from a shell to the computer that it runs on: its
// network, keys and disks. A test cluster adds hosts of its own, which a
// configuration selects by naming one as its network.interface.
package host

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/journal"
)

// A Host gives a party all that it uses outside its own memory.
type Host struct {
	// NewLoop loads the keys and opens the sockets.
	NewLoop func(loop.Options) (*loop.Loop, error)
	// OpenDir opens and locks a journal's directory within a state directory.
	OpenDir func(state, name string) (journal.Dir, error)
	// Listen and Dial carry the TCP connection through which a node
	// learns of another's death. If Listen returns [errors.ErrUnsupported], the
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

// added has the hosts from [Add], by the name of their interface.
var added sync.Map

// Add makes h the host of every configuration that names the given interface.
func Add(iface string, h Host) (remove func()) {
	added.Store(iface, h)
	return func() { added.Delete(iface) }
}

// Of returns the host that cfg selects, which is the real one unless a test added another.
func Of(cfg *config.Config) Host {
	if h, ok := added.Load(cfg.Network.Interface); ok {
		return h.(Host)
	}
	return Real()
}

// ErrKilled is the cause with which a test cluster ends a party's context to stand
// in for kill -9.
var ErrKilled = errors.New("the process was killed")

// Killed reports whether ctx ended so, and the party must not linger to finish its work.
func Killed(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrKilled) }
