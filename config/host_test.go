package config

import (
	"context"
	"net/netip"
	"strings"
	"testing"
)

func TestANameIsKeptWhetherOrNotItResolves(t *testing.T) {
	c, err := parse([]byte(strings.Replace(sample, "10.0.0.9:7400", "localhost:7400", 1)), "/")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []netip.AddrPort{netip.AddrPortFrom(netip.Addr{}, 7400), netip.MustParseAddrPort("127.0.0.1:7400")} {
		complete, err := c.Complete()
		if err != nil {
			t.Fatal(err)
		}
		if u := complete.Upstream; u.Address != want || u.Host() != (Host{"localhost", want}) || u.String() != "localhost:7400" {
			t.Errorf("the upstream is %v at %v, want localhost at %v", u, u.Address, want)
		}
		c = c.Resolve(context.Background())
	}

	c.Upstream.Address = netip.MustParseAddrPort("10.0.0.8:7400")
	c, err = c.Complete()
	if err != nil || c.Upstream.String() != "10.0.0.8:7400" {
		t.Errorf("an address set by hand gives %+v, %v", c, err)
	}
}

func TestAMistypedAddressIsNoName(t *testing.T) {
	checkFaults(t, sample, []fault{
		{"10.0.0.9:7400", "10.0.0.999:7400", "upstream.address", "HOST:PORT"},
		{"10.0.0.9:7400", "pay host:7400", "upstream.address", "HOST:PORT"},
		{"10.0.0.9:7400", "[::1]:7400", "upstream.address", "IPv4"},
	})
}
