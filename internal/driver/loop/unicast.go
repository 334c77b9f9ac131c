package loop

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

// routing stands in for the groups in a quorum.
type routing struct {
	sync.Mutex
	*route.Book
}

// openUnicast opens one socket for each audience heard and its reverse.
func (l *Loop) openUnicast(s *sockets) error {
	for _, a := range l.opts.Hear {
		at, setting := netip.AddrPortFrom(s.addr, 0), "network.interface"
		if a == wire.Forwards {
			at, setting = l.Env.Config.Upstream.Address, "upstream.address"
		} else if l.opts.Node.IsValid() {
			at, setting = route.Listening(l.opts.Node, a), "node.address"
		}
		socket, err := mcast.Bind(at, s.options)
		switch {
		case errors.Is(err, syscall.EADDRNOTAVAIL):
			return fmt.Errorf("%s: %s is not this host's: run this process there, or correct the address", setting, at.Addr())
		case errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("%s: %w; most likely this process is running already", setting, err)
		case err != nil:
			return err
		}
		s.in[a], s.out[route.Reverse(a)] = socket, socket
		if err := l.poller.Watch(socket, int(a)); err != nil {
			return err
		}
	}
	return nil
}

func (r *routing) note(datagrams []wire.Datagram) {
	r.Lock()
	defer r.Unlock()
	now := mono.Now()
	for i := range datagrams {
		// Of a row from one sender and place, the newest says it all.
		d := &datagrams[i]
		if next := datagrams[i+1:]; len(next) == 0 || next[0].Sender != d.Sender || next[0].Source != d.Source || next[0].Counter < d.Counter {
			r.Note(now, d)
		}
	}
}

// address adds a burst once for each host on its route.
func (r *routing) address(list []mcast.Burst, b seal.Burst, roster wire.Roster) []mcast.Burst {
	r.Lock()
	defer r.Unlock()
	for _, to := range r.Find(mono.Now(), b.Route, roster) {
		list = append(list, mcast.Burst{To: to, Data: b.Data, Size: b.Size})
	}
	return list
}
