package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/seal"
	"github.com/understudy-ha/understudy/internal/wire"
)

// audiences is a set, with a bit for each.
type audiences uint8

const (
	controlOnly audiences = 1 << wire.Control
	everything  audiences = 1<<wire.Audiences - 1
)

func (s audiences) has(a wire.Audience) bool { return s&(1<<a) != 0 }

type datagram struct {
	from     *host
	audience wire.Audience
	data     []byte
	to       uint32 // It has a bit for each host that it is sent to.
}

// A path is the way from one host to another.
type path struct {
	cut  audiences
	mtu  int       // It drops larger packets, unless this is zero.
	last mono.Time // This is the latest arrival in order.
}

type network struct {
	w         *world
	paths     [][]path
	recording []*datagram
	dataBytes int // So much has been sent to all audiences but the control group.
}

func (n *network) init(w *world) {
	n.w, n.paths = w, nil
	for range w.hosts {
		n.paths = append(n.paths, make([]path, len(w.hosts)))
	}
}

func (n *network) cut(from, to *host, which audiences) (mend func()) {
	n.w.logf("cut %s to %s for %05b", from.name, to.name, which)
	p := &n.paths[from.index][to.index]
	p.cut |= which
	return func() { p.cut &^= which }
}

func (n *network) mend() {
	for _, row := range n.paths {
		for i := range row {
			row[i].cut = 0
		}
	}
}

func (n *network) send(from *host, b seal.Burst) {
	w := n.w
	if b.Size > w.cfg.Network.MTU-wire.IPOverhead {
		w.fail("%s sent a datagram of %d bytes, which IP would fragment", from.name, b.Size)
	}
	if b.Audience != wire.Control {
		n.dataBytes += len(b.Data)
	}
	to := hostAt(b.Direct)
	if to == 0 {
		to = from.route(b.Route)
	}
	for data := range slices.Chunk(slices.Clone(b.Data), b.Size) {
		d := &datagram{from, b.Audience, data, to}
		w.Digest = (w.Digest^uint64(data[len(data)-1])^uint64(w.now)<<8)*1099511628211 + 1
		if w.storm {
			n.recording = append(n.recording, d)
		}
		w.hostile.eavesdrop(d)
		n.spread(d)
	}
}

// route returns a bit for each host that a datagram is sent to.
func (h *host) route(r wire.Route) (hosts uint32) {
	for _, to := range h.router.Find(h.now(), r, h.roster) {
		if !to.IsValid() {
			return ^uint32(0) // A simulated pair needs no addresses: all who hear the audience get it.
		}
		hosts |= hostAt(to)
	}
	return hosts
}

// hostAt returns the bit of the host with an address, or none for the zero address.
func hostAt(a netip.AddrPort) uint32 {
	if !a.IsValid() {
		return 0
	}
	return 1 << (a.Addr().As4()[3] - 1)
}

func (n *network) spread(d *datagram) {
	w := n.w
	for _, to := range w.hosts {
		p := &n.paths[d.from.index][to.index]
		if to == d.from || d.to&(1<<to.index) == 0 || !to.hears.has(d.audience) || p.cut.has(d.audience) || !p.passes(d) || w.storm && w.chance(w.plan.loss) {
			continue
		}
		p.last = max(p.last, w.now.Add(w.plan.delay/2+w.upTo(w.plan.delay/2)))
		at := p.last
		if w.storm && w.chance(w.plan.reorder) {
			at = at.Add(w.upTo(pick(w, time.Millisecond, time.Millisecond, 100*time.Millisecond)))
		}
		w.schedule(event{at: at, host: to, datagram: d})
		if w.storm && w.chance(w.plan.duplicate) {
			w.schedule(event{at: at.Add(w.upTo(200 * time.Millisecond)), host: to, datagram: d})
		}
	}
}

// playBack sends a stretch of one audience's past again. Receivers that have
// restarted since do not know that they have seen it.
func (n *network) playBack() {
	w := n.w
	audience := wire.Audience(w.rand.IntN(wire.Audiences))
	left := 200
	for _, d := range n.recording[pick(w, 0, w.rand.IntN(len(n.recording)+1)):] {
		if d.audience == audience && left > 0 {
			left--
			n.spread(d)
		}
	}
}
