package sim

import "time"

// reportDeath is the kernel's word to the nodes that watch this one's process.
func (n *nodeParty) reportDeath() {
	w, dead := n.w, n.self
	for _, other := range w.nodes {
		firewalled := w.storm && w.plan.quorum > 0 && w.chance(0.2)
		if other.up && other.machine.Watch().Sender == dead && !firewalled {
			other.after(w.upTo(time.Millisecond), func() { other.machine.PeerDied(dead) })
		}
	}
}
