package understudytest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/test/memnet"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A site is what outlives a cluster's processes: the network, the keys and the disks.
type site struct {
	cfg     *config.Config
	network *memnet.Network
	keys    seal.Keys

	mu    sync.Mutex               // It also guards each process's disks.
	disks map[string]*simdisk.Disk // They are indexed by path.
}

func newSite(cfg *config.Config) *site {
	s := &site{cfg: cfg, network: memnet.New(cfg.Failover.Beat / 2), disks: map[string]*simdisk.Disk{}}
	_, _ = rand.Read(s.keys.Data.Send[:]) // It cannot fail.
	_, _ = rand.Read(s.keys.Control.Send[:])
	return s
}

// siteKeys gives one process its keys. A terminal is issued one for the name that it asks for.
type siteKeys struct {
	*site
	name func(issued string) (string, error)
}

func (k siteKeys) Load(setting, _ string) (seal.Keyring, error) {
	if setting == "keys.control" {
		return k.keys.Control, nil
	}
	return k.keys.Data, nil
}

func (k siteKeys) LoadTerminal(string) (seal.TerminalKey, error) {
	name, err := k.name("")
	return k.keys.Data.Send.Issue(wire.NewTerminal(name, 1)), err
}

// A process is one run of one program, on a host of its own.
type process struct {
	name   string
	site   *site
	cfg    *config.Config // Its interface's name selects the host.
	link   *memnet.Process
	remove func()

	disks  []*simdisk.Disk
	killed bool

	cancel context.CancelCauseFunc
	ended  chan struct{} // It is nil if nothing runs.
	err    error         // It is set before ended is closed.
}

// hosts numbers the hosts of all clusters.
var hosts atomic.Uint64

func (s *site) newProcess(name string, member bool) *process {
	cfg := *s.cfg
	cfg.Network.Interface = fmt.Sprintf("understudytest-%d", hosts.Add(1))
	p := &process{name: name, site: s, cfg: &cfg, link: s.network.NewProcess(member), cancel: func(error) {}}
	p.remove = host.Add(cfg.Network.Interface, host.Host{
		NewLoop: func(opts loop.Options) (*loop.Loop, error) {
			return loop.NewOn(p.link.NewTransport(), siteKeys{s, opts.Terminal}, opts)
		},
		OpenDir: p.openDir,
		// The nodes go by missed heartbeats, which take only milliseconds here.
		Listen: func(uint16) (net.Listener, error) { return nil, errors.ErrUnsupported },
		Dial:   func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.ErrUnsupported },
	})
	return p
}

func (p *process) openDir(state, name string) (journal.Dir, error) {
	s, at := p.site, path.Join(state, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.killed {
		return nil, host.ErrKilled
	}
	if s.disks[at] == nil {
		s.disks[at] = simdisk.New(0)
	}
	dir, err := s.disks[at].Open()
	if err == nil {
		p.disks = append(p.disks, s.disks[at])
	}
	return dir, err
}

func (p *process) start(run func(context.Context) error) {
	var ctx context.Context
	ctx, p.cancel = context.WithCancelCause(context.Background())
	p.ended = make(chan struct{})
	go func() {
		defer close(p.ended)
		p.err = run(ctx)
	}()
}

// kill cuts the process off first, so that nothing it does while it unwinds is seen.
func (p *process) kill() {
	p.link.Kill()
	p.site.mu.Lock()
	for _, disk := range p.disks {
		disk.Kill()
	}
	p.disks, p.killed = nil, true
	p.site.mu.Unlock()
	p.cancel(host.ErrKilled)
}

// await waits until a killed process has unwound.
func (p *process) await() error {
	if p.ended != nil {
		select {
		case <-p.ended:
		case <-time.After(patience):
			return fmt.Errorf("%s still runs %v after it was killed: a handler must return when its context ends", p.name, patience)
		}
	}
	p.remove()
	return nil
}

// failure returns why the process has ended, unless it runs or was killed.
func (p *process) failure() error {
	select {
	case <-p.ended:
	default:
		return nil
	}
	switch {
	case p.killed:
		return nil
	case p.err != nil:
		return fmt.Errorf("%s has stopped: %w", p.name, p.err)
	}
	return fmt.Errorf("%s has returned before its context ended", p.name)
}
