package report

import "fmt"

// A NarrowPath passes only packets that are smaller than network.mtu. Both of its ends
// keep within what passes, so it costs speed and nothing else.
type NarrowPath struct {
	Peer string `json:"peer"` // It is "the upstream", "node NAME" or "terminal NAME".
	MTU  int    `json:"mtu"`  // Packets of this size pass, and somewhat larger ones may.
}

// NarrowPaths describes each node's narrow paths, in a sentence each.
func (c *Cluster) NarrowPaths() (list []string) {
	for _, n := range c.Nodes {
		if n.Node == nil {
			continue
		}
		for _, p := range n.NarrowPaths {
			list = append(list, fmt.Sprintf("full packets do not pass between node %s and %s, so they send %d bytes at most", n.Name, p.Peer, p.MTU))
		}
	}
	return list
}
