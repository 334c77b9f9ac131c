package config

import (
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/dustin/go-humanize"
)

// MaxNodes bounds the nodes of a quorum: five, and room to replace some.
const MaxNodes = 7

// Ack says when a node of a quorum counts as holding a request.
type Ack string

// These are the values of quorum.ack.
const (
	AckDisk   Ack = "disk"   // It holds the request once that is synced.
	AckMemory Ack = "memory" // It holds the request at once, and the log follows in the background.
)

// Quorum is how a quorum holds requests. It is zero for a pair.
type Quorum struct {
	Ack          Ack
	BacklogBytes int // It bounds the accepted requests that the upstream has yet to answer.
}

// IsQuorum reports whether the nodes form a quorum, not a pair.
func (c *Config) IsQuorum() bool { return c.Quorum != Quorum{} }

// NodeAddresses returns where the nodes of a quorum listen for terminals.
func (c *Config) NodeAddresses() (addresses []netip.AddrPort) {
	for _, n := range c.Nodes {
		addresses = append(addresses, n.Address)
	}
	return addresses
}

type quorumFile struct {
	Ack          value `toml:"ack"`
	BacklogBytes value `toml:"backlog_bytes"`
}

// isQuorum goes by the addresses, so that [quorum] may be left out.
func (f *file) isQuorum() bool {
	for _, n := range f.Nodes {
		if n.Address != "" {
			return true
		}
	}
	return false
}

func (f *file) quorum(k *checker) Quorum {
	if !f.isQuorum() {
		if f.Quorum != (quorumFile{}) {
			k.fail("quorum", "a pair has no such settings: remove them, or for a quorum give each node an address")
		}
		return Quorum{}
	}
	q := Quorum{Ack: AckDisk,
		BacklogBytes: k.size("quorum.backlog_bytes", f.Quorum.BacklogBytes, humanize.GiByte, 4*humanize.MiByte, 64*humanize.GiByte)}
	switch ack := Ack(f.Quorum.Ack); ack {
	case "":
	case AckDisk, AckMemory:
		q.Ack = ack
	default:
		k.fail("quorum.ack", "%q will not do: use %q or %q", ack, AckDisk, AckMemory)
	}
	if n := &f.Network; n.RequestGroup+n.ConfirmGroup+n.ResponseGroup+n.ControlGroup != "" {
		k.fail("network", "a quorum uses no multicast: remove the groups")
	}
	if len(f.Arbiters) > 0 {
		k.fail("arbiter", "a quorum has no arbiter: remove the [[arbiter]] tables")
	}
	return q
}

func (f *file) quorumNodes(k *checker) (nodes []Node) {
	if len(f.Nodes) > MaxNodes {
		k.fail("node", "found %d with addresses: a quorum has one, three or five [[node]] tables, and up to %d while hosts are replaced", len(f.Nodes), MaxNodes)
	}
	for _, n := range f.Nodes {
		node := k.quorumNode(nodes, n.Name, n.Address)
		node.WatchPort, node.State = k.watchPort(n.WatchPort), k.path(n.State)
		nodes = append(nodes, node)
	}
	return nodes
}

func (k *checker) watchPort(port value) uint16 {
	return uint16(k.number("node.watch_port", port, 0, 0, math.MaxUint16))
}

func (k *checker) quorumNode(others []Node, name string, address value) Node {
	n := Node{Name: k.name("node.name", name)}
	h := k.host("node.address", address)
	n.Address, n.written = h.Address, h.named()
	if n.Address.Port() == math.MaxUint16 {
		k.fail("node.address", "a node uses the next port too: choose a lower one than %d", n.Address.Port())
	}
	if i := slices.IndexFunc(others, n.clashes); i >= 0 {
		k.fail("node.address", "%q and %q would share a port, since each uses its own and the next: move one", others[i].Name, name)
	}
	return n
}

func (n Node) clashes(other Node) bool {
	apart := int(n.Address.Port()) - int(other.Address.Port())
	return n.Address.Port() != 0 && n.Address.Addr() == other.Address.Addr() && n.written.Name == other.written.Name && apart >= -1 && apart <= 1
}

// NodeHosts is like NodeAddresses, and has the names too.
func (c *Config) NodeHosts() (hosts []Host) {
	for _, n := range c.Nodes {
		hosts = append(hosts, n.Host())
	}
	return hosts
}

// ParseNode checks a name and a HOST:PORT as those of a [[node]] table. It resolves
// no name: [Host.Lookup] does that.
func ParseNode(name, address string) (Node, error) {
	var k checker
	n := k.quorumNode(nil, name, value(address))
	return n, errors.Join(k.faults...)
}
