package doctor

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

const lookupTimeout = 5 * time.Second

// checkNames looks up each name in the file, and has the later checks use what it finds.
func (d *doctor) checkNames(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	hosts := append(d.cfg.NodeHosts(), d.cfg.Upstream.Host())
	found, failures := make([]netip.AddrPort, len(hosts)), make([]error, len(hosts))
	var wg sync.WaitGroup
	wg.Go(func() { d.cfg = d.cfg.Resolve(ctx) })
	for i, h := range hosts {
		wg.Go(func() { found[i], failures[i] = h.Lookup(ctx) })
	}
	wg.Wait()
	for i, h := range hosts {
		if failures[i] != nil {
			d.say(Fault, "name", failures[i].Error(), "give "+h.Name+" a record, or change the file")
		} else if h.Name != "" {
			d.say(OK, "name", h.Name+" is "+found[i].Addr().String(), "")
		}
	}
}
