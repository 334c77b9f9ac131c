package lan

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	// Subnet holds every host. Each LAN has its own switch, so all reuse it.
	Subnet = "10.77.0.0/24"
	// Interface is each host's one interface besides lo.
	Interface = "eth0"

	maxHosts = 254
	// A snooping bridge floods multicast until its querier has waited this
	// long for reports. It is the shortest time that IGMP can express.
	queryResponse = 100 * time.Millisecond
)

// A LAN is one switch with IGMP snooping and a querier: a host receives a group
// from some 10 ms after it joins. Its methods and its hosts' methods belong to
// the test's goroutine.
type LAN struct {
	t     T
	sw    *namespace
	hosts []*Host
	gro   bool
}

// A Host is a network namespace plugged into a LAN.
type Host struct {
	Name string
	Addr netip.Addr

	lan     *LAN
	ns      *namespace
	port    string // It names the switch's end of the cable.
	deleted bool
}

// New builds an empty LAN, or skips as [Require] does.
func New(t T) *LAN {
	t.Helper()
	Require(t, "ip", "nft")
	l := &LAN{t: t, sw: newNamespace(t)}
	l.sw.switchOff("bridge/bridge-nf-call-iptables", "0")
	l.sw.ip(
		fmt.Sprintf("link add br0 type bridge mcast_snooping 1 mcast_igmp_version 3 mcast_query_response_interval %d "+
			"mcast_query_interval 200 mcast_startup_query_interval 20", queryResponse/(10*time.Millisecond)),
		// This is a command of its own, because the querier takes its delay from the interval in force.
		"link set br0 type bridge mcast_querier 1",
		"link set br0 up",
	)
	time.Sleep(queryResponse)
	return l
}

// Host returns the host of that name, adding it at the next address if it is new.
func (l *LAN) Host(name string) *Host {
	l.t.Helper()
	for _, h := range l.hosts {
		if h.Name == name {
			return h
		}
	}
	n := len(l.hosts) + 1
	if n > maxHosts {
		l.t.Fatalf("lan: %s has no address left for host %q", Subnet, name)
	}
	addr := netip.MustParsePrefix(Subnet).Addr().As4()
	addr[3] = byte(n)
	h := &Host{Name: name, Addr: netip.AddrFrom4(addr), lan: l, ns: newNamespace(l.t), port: fmt.Sprintf("port%d", n)}
	l.hosts = append(l.hosts, h)
	h.CreateInterface()
	return h
}

// Hosts returns every host so far.
func (l *LAN) Hosts() []*Host { return slices.Clone(l.hosts) }

// CreateInterface gives the host its interface again after [Host.DeleteInterface]:
// the same addresses under a new index.
func (h *Host) CreateInterface() {
	h.lan.t.Helper()
	// Without gso_max_segs 1 a veth carries a 64 KB burst as one frame, which
	// inflates rates and makes one drop lose the whole burst.
	h.lan.sw.ip(
		fmt.Sprintf("link add %s type veth peer name %s address 02:00:00:00:00:%02x netns %d", h.port, Interface, h.Addr.As4()[3], h.ns.tid),
		"link set "+h.port+" master br0 up",
	)
	h.ns.ip("link set lo up", "link set "+Interface+" gso_max_segs 1 up", "address add "+h.address())
	h.deleted = false
	if h.lan.gro {
		h.enableGRO()
	}
	h.awaitForwarding()
}

func (h *Host) address() string {
	return fmt.Sprintf("%s dev %s", netip.PrefixFrom(h.Addr, netip.MustParsePrefix(Subnet).Bits()), Interface)
}

// awaitForwarding makes the kernel act on a new carrier now. It otherwise puts
// that off for up to a second, but settles a link that is asked about.
func (h *Host) awaitForwarding() {
	h.lan.t.Helper()
	h.ns.ip("link show " + Interface)
	h.lan.sw.ip("link show " + h.port)
}
