package faults

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/terminal"
)

// A pinned transport keeps the link that it began with. A terminal in the test's process would
// otherwise look for it again from outside the desk's namespace, and go offline.
type pinned struct {
	transport.Transport
	link transport.Link
}

func (p pinned) Link() (transport.Link, error) { return p.link, nil }

var pinnedHosts atomic.Int64

// dial returns a terminal on the desk, in the test's own process.
func (r *rig) dial(name string) (client *terminal.Client) {
	r.t.Helper()
	cfg, desk := *r.cfg, host.Real()
	cfg.Network.Interface = fmt.Sprint("pinned", pinnedHosts.Add(1))
	desk.NewLoop = func(opts loop.Options) (*loop.Loop, error) {
		t, err := transport.New(r.cfg)
		r.must(err)
		link, err := t.Link()
		r.must(err)
		return loop.NewOn(pinned{t, link}, keyring.Files{}, opts)
	}
	r.t.Cleanup(host.Add(cfg.Network.Interface, desk))
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var err error
	r.Desk.Do(func() { client, err = terminal.Dial(ctx, &cfg, terminal.Options{Name: name}) })
	r.must(err)
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}
