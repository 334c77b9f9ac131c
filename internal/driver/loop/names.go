package loop

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	lookupTimeout = 5 * time.Second
	// A peer that has been silent for lookAfter is looked up again, and then less and
	// less often, up to longestLookGap.
	lookAfter      = 500 * time.Millisecond
	longestLookGap = 4 * time.Second
)

// A namedPeer is a host that the party sends to, and that the file has by name.
type namedPeer struct {
	host  config.Host
	node  int // It is the index in the file, or theUpstream.
	found atomic.Pointer[netip.AddrPort]
	heard atomic.Bool // It has answered from that address since its watcher last looked.
}

const theUpstream = -1

// resolveForStart looks names up only if the party cannot start without them: its
// own, or that of any node to ask. It returns a node's own address too.
func resolveForStart(opts Options) (cfg *config.Config, self netip.AddrPort, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	cfg = opts.Config
	own, key := ownHost(cfg, opts)
	asksNodes := key == "" && cfg.IsQuorum()
	if own.Name != "" && !own.Address.IsValid() || asksNodes && !slices.ContainsFunc(cfg.NodeAddresses(), netip.AddrPort.IsValid) {
		cfg = cfg.Resolve(ctx)
		own, _ = ownHost(cfg, opts)
	}
	if own.Name != "" && !own.Address.IsValid() {
		return nil, self, fmt.Errorf("%s: %s does not resolve, and this process must listen there: mend the name, or write the host's IPv4 address", key, own.Name)
	}
	if opts.Node != "" {
		self = own.Address
	}
	return cfg, self, nil
}

// ownHost returns where the file has the party listen, and under which key, if it does.
func ownHost(cfg *config.Config, opts Options) (_ config.Host, key string) {
	if slices.Contains(opts.Hear, wire.Forwards) {
		return cfg.Upstream.Host(), "upstream.address"
	}
	for _, n := range cfg.Nodes {
		if n.Name == opts.Node {
			return n.Host(), "node.address"
		}
	}
	return config.Host{}, ""
}

func namedPeers(cfg *config.Config, opts Options) (peers []*namedPeer) {
	add := func(h config.Host, node int) {
		if h.Name != "" {
			p := &namedPeer{host: h, node: node}
			p.found.Store(&h.Address)
			peers = append(peers, p)
		}
	}
	if slices.Contains(opts.Send, wire.Forwards) {
		add(cfg.Upstream.Host(), theUpstream)
	}
	for i, n := range cfg.Nodes {
		if n.Name != opts.Node && !slices.Contains(opts.Hear, wire.Forwards) {
			add(n.Host(), i)
		}
	}
	return peers
}

// noteAnswers runs for each batch, and costs a load for each peer that has been heard lately.
func (l *Loop) noteAnswers(datagrams []wire.Datagram) {
	for _, p := range l.named {
		for i := 0; i < len(datagrams) && !p.heard.Load(); i++ {
			if p.sent(&datagrams[i]) {
				p.heard.Store(true)
			}
		}
	}
}

// sent tells the peer from other processes on its host.
func (p *namedPeer) sent(d *wire.Datagram) bool {
	at := *p.found.Load()
	if p.node != theUpstream {
		return d.Source == route.Listening(at, route.Reverse(d.Audience))
	}
	// A pair's upstream answers from any port.
	records := d.Records
	for kind, _, ok := records.Next(); ok && d.Source.Addr() == at.Addr(); kind, _, ok = records.Next() {
		if kind == wire.KindProbeReply {
			return true
		}
	}
	return false
}

// watchNames gives each name a goroutine, so that a lookup which hangs delays no other.
func (l *Loop) watchNames(ctx context.Context, wg *sync.WaitGroup) {
	for _, p := range l.named {
		wg.Go(func() { l.watchName(ctx, p) })
	}
}

// watchName never moves a peer that answers, whatever its name has come to mean.
func (l *Loop) watchName(ctx context.Context, p *namedPeer) {
	failing := false
	for wait := lookAfter; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if p.heard.Swap(false) {
			wait = lookAfter
			continue
		}
		wait = min(2*wait, longestLookGap)
		err := l.lookUp(ctx, p)
		if err != nil && !failing && ctx.Err() == nil {
			l.opts.Logger.Warn().Err(err).Str("host", p.host.Name).Msg("a silent peer's name does not resolve")
		}
		failing = err != nil
	}
}

// lookUp keeps the last address if it fails, since the fault may be the resolver's.
func (l *Loop) lookUp(ctx context.Context, p *namedPeer) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	at, err := p.host.Lookup(ctx)
	if err != nil || at == *p.found.Load() {
		return err
	}
	p.found.Store(&at)
	l.sending.Lock()
	if p.node == theUpstream {
		l.router.MoveUpstream(at)
	} else {
		l.router.MoveNode(p.node, at)
	}
	l.sending.Unlock()
	l.opts.Logger.Info().Str("host", p.host.Name).Stringer("address", at).Msg("a peer has a new address")
	return nil
}
