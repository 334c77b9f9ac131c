package config

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

const interfaceKey = "network.interface"

func (k *checker) networkInterface(s string) string {
	const cure = `use the LAN's IPv4 subnet, such as "10.0.0.0/24", or an interface's name, such as "eth0"`
	subnet, _ := netip.ParsePrefix(s)
	addr, _ := netip.ParseAddr(s)
	switch {
	case s == "":
		k.fail(interfaceKey, "missing: %s", cure)
	case subnet.Addr().Is4():
	case addr.IsValid() || strings.ContainsAny(s, "/ \t\r\n"):
		k.fail(interfaceKey, "%q is neither a subnet nor a name: %s", s, cure)
	}
	return s
}

// Interface returns this host's interface to the cluster and its IPv4 address,
// as they are now. An error may pass, as when the network is still coming up.
func (c *Config) Interface() (*net.Interface, netip.Addr, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, netip.Addr{}, fmt.Errorf("%s: %w", interfaceKey, err)
	}
	links := make([]link, len(all))
	for i := range all {
		links[i] = newLink(&all[i])
	}
	l, addr, err := choose(links, c.Network.Interface)
	if err != nil {
		return nil, netip.Addr{}, fmt.Errorf("%s: %w", interfaceKey, err)
	}
	return l, addr, nil
}

// A link is an interface with its IPv4 addresses.
type link struct {
	*net.Interface
	addrs []netip.Prefix
}

func newLink(ifi *net.Interface) link {
	l := link{Interface: ifi}
	addrs, _ := ifi.Addrs() // An interface that has just been deleted has none.
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr().Is4() {
			l.addrs = append(l.addrs, p)
		}
	}
	return l
}

// match returns the link's first address that want, a name or a subnet, selects.
func (l link) match(want string) (netip.Addr, bool) {
	subnet, _ := netip.ParsePrefix(want)
	for _, p := range l.addrs {
		if l.Name == want || subnet.Contains(p.Addr()) {
			return p.Addr(), true
		}
	}
	return netip.Addr{}, l.Name == want
}

// vrrpPrefix starts the hardware address of a VRRP router's interface (RFC 9568).
var vrrpPrefix = []byte{0, 0, 0x5e, 0, 1}

// withoutFloating drops the addresses of the kinds that move between hosts.
func (l link) withoutFloating() link {
	virtual := l.Flags&net.FlagLoopback != 0 || bytes.HasPrefix(l.HardwareAddr, vrrpPrefix)
	l.addrs = slices.DeleteFunc(slices.Clone(l.addrs), func(p netip.Prefix) bool { return virtual || p.IsSingleIP() })
	return l
}

// choose takes an address that may be floating only if there is no other.
func choose(links []link, want string) (*net.Interface, netip.Addr, error) {
	fixed := make([]link, len(links))
	for i, l := range links {
		fixed[i] = l.withoutFloating()
	}
	if found, address, err := chooseOne(fixed, want); err == nil {
		return found, address, nil
	}
	return chooseOne(links, want)
}

func chooseOne(links []link, want string) (*net.Interface, netip.Addr, error) {
	var (
		found   *net.Interface
		address netip.Addr
		problem error
		present []string
	)
	for _, l := range links {
		present = append(present, fmt.Sprintf("%s %v", l.Name, l.addrs))
		addr, ok := l.match(want)
		switch {
		case !ok:
		case l.Flags&net.FlagUp == 0:
			problem = fmt.Errorf("%s is down: bring it up with `ip link set %[1]s up`", l.Name)
		case !addr.IsValid():
			problem = fmt.Errorf("%s has no IPv4 address: give it one", l.Name)
		case found != nil:
			return nil, netip.Addr{}, fmt.Errorf("both %s and %s are in %s: narrow the subnet, or name the interface", found.Name, l.Name, want)
		default:
			found, address = l.Interface, addr
		}
	}
	if found != nil {
		return found, address, nil
	}
	if problem == nil {
		problem = fmt.Errorf("no interface matches %q: use a name or subnet of this host, which has %s", want, strings.Join(present, ", "))
	}
	return nil, netip.Addr{}, problem
}
