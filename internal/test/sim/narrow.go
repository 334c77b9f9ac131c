package sim

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// narrow makes one way drop the packets that are larger than mtu, without a word.
func (n *network) narrow(from, to *host, mtu int) {
	n.w.logf("%s to %s passes %d bytes", from.name, to.name, mtu)
	n.paths[from.index][to.index].mtu = mtu
}

func (p *path) passes(d *datagram) bool { return p.mtu == 0 || len(d.data)+wire.IPOverhead <= p.mtu }

// narrowHost narrows the ways to a host, from it, or both. Half of these faults outlast
// the storm, and all the work must still be done.
func (w *world) narrowHost() {
	h, mtu := pick(w, w.hosts...), pick(w, wire.MinMTU, 1100, 1400, 1500)
	in := w.chance(0.7)
	out := !in || w.chance(0.5)
	set := func(mtu int) {
		for _, other := range w.hosts {
			if in {
				w.network.narrow(other, h, mtu)
			}
			if out {
				w.network.narrow(h, other, mtu)
			}
		}
	}
	set(mtu)
	if w.chance(0.5) {
		w.after(w.upTo(time.Second), func() { set(0) })
	}
}
