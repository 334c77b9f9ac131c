package transport

import (
	"net"
	"slices"
	"sync"

	"github.com/understudy-ha/understudy/config"
)

// A linkFinder chooses the link to the cluster, and keeps to it while it lasts. So an
// address that appears elsewhere, or a look that fails, closes no working socket.
type linkFinder struct {
	mu   sync.Mutex
	held Link
}

func (f *linkFinder) find(cfg *config.Config) (Link, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held.Interface != nil && !f.gone() {
		return f.held, nil
	}
	var err error
	f.held.Interface, f.held.Addr, err = cfg.Interface()
	return f.held, err
}

// gone reports whether the held link is surely gone. It notes a new MTU.
func (f *linkFinder) gone() bool {
	all, err := net.Interfaces()
	if err != nil {
		return false
	}
	i := slices.IndexFunc(all, func(other net.Interface) bool { return other.Index == f.held.Interface.Index })
	if i < 0 || all[i].Flags&net.FlagUp == 0 {
		return true
	}
	f.held.Interface = &all[i]
	addrs, err := all[i].Addrs()
	return err == nil && !slices.ContainsFunc(addrs, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.IP.Equal(f.held.Addr.AsSlice())
	})
}
