package route

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// A party that asks is among "everyone" for this long after it was heard.
	lately = time.Second
	forget = 30 * time.Second
	// A terminal that has been silent for this long is sent nothing. The kernel would
	// soon hold its datagrams for ARP, in the socket that the others share.
	gone = 3 * time.Second
)

// Reverse returns the audience that answers a. The two share a socket.
func Reverse(a wire.Audience) wire.Audience {
	return [wire.Audiences]wire.Audience{
		wire.Control: wire.Control, wire.Requests: wire.Responses, wire.Responses: wire.Requests,
		wire.Forwards: wire.Confirms, wire.Confirms: wire.Forwards,
	}[a]
}

// Listening returns where the node with the given address hears an audience.
// Port zero is any.
func Listening(node netip.AddrPort, a wire.Audience) netip.AddrPort {
	switch a {
	case wire.Requests:
		return node
	case wire.Control:
		return netip.AddrPortFrom(node.Addr(), node.Port()+1)
	default:
		return netip.AddrPortFrom(node.Addr(), 0)
	}
}

type sighting struct {
	source  netip.AddrPort
	counter uint64
}

// A book is a quorum's router: one process's knowledge of where the others are.
//
// A party answers from the socket that it was addressed on, so the way to a
// process is wherever its newest authentic datagram came from.
type book struct {
	cfg      *config.Config
	self     netip.AddrPort // Only a node has one.
	upstream netip.AddrPort
	file     []netip.AddrPort
	found    []netip.AddrPort

	mu      sync.Mutex
	heard   [wire.Audiences]container.Recent[wire.Terminal, wire.Address, sighting] // The index is the audience that reaches them.
	sweepAt mono.Time
	silence silence
}

func newBook(cfg *config.Config, self netip.AddrPort) *book {
	return &book{cfg: cfg, self: self, upstream: cfg.Upstream.Address, file: cfg.NodeAddresses()}
}

// Endpoints returns one socket for each audience heard, which also sends to its reverse.
func (b *book) Endpoints(local netip.Addr, hear, _ []wire.Audience) (list []Endpoint) {
	for _, a := range hear {
		e := anyPort(local)
		if a == wire.Forwards {
			e.At, e.Setting = b.cfg.Upstream.Address, "upstream.address"
		} else if b.self.IsValid() {
			e.At, e.Setting = Listening(b.self, a), "node.address"
		}
		e.Listens, e.Hears, e.Sends = true, a, []wire.Audience{Reverse(a)}
		list = append(list, e)
	}
	return list
}

func (b *book) MoveUpstream(to netip.AddrPort) { b.upstream = to }

func (b *book) MoveNode(index int, to netip.AddrPort) { b.file[index] = to }

func (*book) Unicast() bool { return true }

// Note ignores a datagram that is older than one seen before, since anybody can
// send a recording, from anywhere.
func (b *book) Note(now mono.Time, datagrams []wire.Datagram) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range datagrams {
		d := &datagrams[i]
		if i+1 < len(datagrams) && supersedes(&datagrams[i+1], d) {
			continue
		}
		b.silence.hear(d.Source.Addr())
		heard, from := &b.heard[Reverse(d.Audience)], d.Sender.Address()
		s := heard.Get(from)
		if s == nil {
			group, limit := d.Terminal.Group()
			s = heard.Add(now, group, from, limit)
		}
		if d.Counter > s.Value.counter {
			s.Value, s.Heard = sighting{d.Source, d.Counter}, now
		}
	}
	if now >= b.sweepAt {
		b.sweepAt = now.Add(forget)
		for a := range b.heard {
			b.heard[a].Forget(now.Add(-forget))
		}
	}
}

// supersedes reports whether next says all that d does about where its sender is.
func supersedes(next, d *wire.Datagram) bool {
	return next.Sender == d.Sender && next.Source == d.Source && next.Counter >= d.Counter
}

func (b *book) Find(now mono.Time, route wire.Route, roster wire.Roster) []netip.AddrPort {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.found = b.found[:0]
	a := route.Audience
	switch s := b.heard[a].Get(route.To); {
	case a == wire.Forwards:
		if !isUnresolved(b.upstream) {
			b.found = append(b.found, b.upstream)
		}
	case s != nil && a == wire.Responses && now.Sub(s.Heard) > gone:
	case s != nil:
		b.found = append(b.found, s.Value.source)
	case a == wire.Control || a == wire.Requests:
		b.addNodes(a, b.file)
		b.addNodes(a, roster)
		b.found = b.silence.ration(now, &b.cfg.Failover, b.found)
	case route.To == wire.Everyone:
		for s := range b.heard[a].All() {
			if now.Sub(s.Heard) <= lately {
				b.found = append(b.found, s.Value.source)
			}
		}
		slices.SortFunc(b.found, netip.AddrPort.Compare)
		b.found = slices.Compact(b.found)
	}
	return b.found
}

func (b *book) addNodes(a wire.Audience, nodes []netip.AddrPort) {
	for _, node := range nodes {
		if to := Listening(node, a); node != b.self && !isUnresolved(node) && !slices.Contains(b.found, to) {
			b.found = append(b.found, to)
		}
	}
}
