package config

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

// A Host is where a node or the upstream listens.
type Host struct {
	Name string // It is empty if the file has an IP address.
	// Address has only its port, and is not valid, while the name has not been resolved.
	Address netip.AddrPort
}

// String returns HOST:PORT as the file has it.
func (h Host) String() string {
	if h.Name == "" {
		return h.Address.String()
	}
	return net.JoinHostPort(h.Name, strconv.Itoa(int(h.Address.Port())))
}

// Lookup returns the address that h has now.
func (h Host) Lookup(ctx context.Context) (netip.AddrPort, error) {
	if h.Name == "" {
		return h.Address, nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", h.Name)
	if err != nil {
		return netip.AddrPort{}, err
	}
	// Every host must pick the same one, whatever order the resolver gives.
	addr := slices.MinFunc(addrs, netip.Addr.Compare).Unmap()
	if !isOneHost(addr) {
		return netip.AddrPort{}, fmt.Errorf("%s resolves to %v, which is not the address of one host", h.Name, addr)
	}
	return netip.AddrPortFrom(addr, h.Address.Port()), nil
}

func isOneHost(a netip.Addr) bool { return a.Is4() && !a.IsMulticast() && !a.IsUnspecified() }

// Host returns the node's address, and the name that the file has for it.
func (n Node) Host() Host { return n.written.unless(n.Address) }

// Host returns the upstream's address, and the name that the file has for it.
func (u Upstream) Host() Host {
	if u.URL != nil {
		return Host{Address: u.Address}
	}
	return u.written.unless(u.Address)
}

// unless lets an address that a program has set replace the file's name.
func (h Host) unless(address netip.AddrPort) Host {
	if address != h.Address {
		return Host{Address: address}
	}
	return h
}

// resolve looks a name up, unless it has an address already.
func (h *Host) resolve(ctx context.Context, address *netip.AddrPort) {
	if h.unless(*address).Name == "" || address.IsValid() {
		return
	}
	if found, err := h.Lookup(ctx); err == nil {
		h.Address, *address = found, found
	}
}

// Resolve returns a copy of c in which each name that had no address has been looked
// up. One that does not resolve before ctx ends stays as it is.
func (c *Config) Resolve(ctx context.Context) *Config {
	resolved := *c
	resolved.Nodes = slices.Clone(c.Nodes)
	var wg sync.WaitGroup
	wg.Go(func() { resolved.Upstream.written.resolve(ctx, &resolved.Upstream.Address) })
	for i := range resolved.Nodes {
		n := &resolved.Nodes[i]
		wg.Go(func() { n.written.resolve(ctx, &n.Address) })
	}
	wg.Wait()
	return &resolved
}

// The last label of a name is no number, so that a mistyped address is an error.
var hostNameForm = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[A-Za-z_-][\w-]*\.?$`)

// host looks nothing up, since a name that is dead now is no fault of the file.
func (k *checker) host(key string, v value) Host {
	const cure = `write HOST:PORT, with the host's IPv4 address or name, such as "10.0.0.9:7400"`
	if v == "" {
		k.fail(key, "missing: %s", cure)
		return Host{}
	}
	name, portText, err := net.SplitHostPort(string(v))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	addr, addrErr := netip.ParseAddr(name)
	switch {
	case err != nil || portErr != nil || port == 0 || addrErr != nil && !hostNameForm.MatchString(name):
		k.fail(key, "%q is not a host and a port: %s", v, cure)
		return Host{}
	case addrErr != nil:
		return Host{Name: name, Address: netip.AddrPortFrom(netip.Addr{}, uint16(port))}
	case !isOneHost(addr.Unmap()):
		k.fail(key, "%v is not the IPv4 address of one host: %s", addr, cure)
	}
	return Host{Address: netip.AddrPortFrom(addr.Unmap(), uint16(port))}
}

// named returns h if it has a name. A Config with addresses alone thus equals one built by hand.
func (h Host) named() Host {
	if h.Name == "" {
		return Host{}
	}
	return h
}

// spellNames puts c's names in the place of their addresses.
func (f *file) spellNames(c *Config) {
	if h := c.Upstream.Host(); h.Name != "" {
		f.Upstream.Address = value(h.String())
	}
	for i, n := range c.Nodes {
		if h := n.Host(); h.Name != "" {
			f.Nodes[i].Address = value(h.String())
		}
	}
}

// keepAddresses gives the names of c the addresses that they have in its original.
func (c *Config) keepAddresses(original *Config) {
	if h := original.Upstream.Host(); h.Name != "" {
		c.Upstream.Address, c.Upstream.written = h.Address, h
	}
	for i, h := range original.NodeHosts() {
		if h.Name != "" {
			c.Nodes[i].Address, c.Nodes[i].written = h.Address, h
		}
	}
}
