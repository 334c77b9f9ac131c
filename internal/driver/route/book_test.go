package route

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestOnlyANewerDatagramMovesARoute(t *testing.T) {
	home, elsewhere := netip.MustParseAddrPort("10.0.0.1:7000"), netip.MustParseAddrPort("10.0.0.2:7000")
	book := newBook(&config.Config{}, netip.AddrPort{})
	var d wire.Datagram
	d.Sender[0], d.Audience = 1, wire.Requests
	for _, step := range []struct {
		counter    uint64
		from, want netip.AddrPort
	}{{5, home, home}, {5, elsewhere, home}, {4, elsewhere, home}, {6, elsewhere, elsewhere}} {
		d.Counter, d.Source = step.counter, step.from
		book.Note(1, []wire.Datagram{d})
		got := book.Find(1, wire.Route{Audience: wire.Responses, To: d.Sender.Address()}, nil)
		if !slices.Equal(got, []netip.AddrPort{step.want}) {
			t.Errorf("after datagram %d from %v, answers go to %v, not %v", step.counter, step.from, got, step.want)
		}
	}
}

func TestASilentTerminalIsSentNothing(t *testing.T) {
	book := newBook(new(config.Config), netip.AddrPort{})
	d := wire.Datagram{Source: netip.MustParseAddrPort("10.0.0.7:7")}
	d.Audience, d.Counter = wire.Requests, 1
	book.Note(1, []wire.Datagram{d})
	route := wire.Route{Audience: wire.Responses, To: d.Sender.Address()}
	if soon, late := len(book.Find(mono.Time(gone), route, nil)), len(book.Find(mono.Time(2*gone), route, nil)); soon != 1 || late != 0 {
		t.Errorf("it has %d addresses at first, and %d later", soon, late)
	}
}
