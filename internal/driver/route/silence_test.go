package route

import (
	"net/netip"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

func TestASilentNodeIsSentLittleUntilItIsHeard(t *testing.T) {
	live, dead := netip.MustParseAddrPort("10.0.0.1:7000"), netip.MustParseAddrPort("10.0.0.2:7000")
	for _, audience := range []wire.Audience{wire.Control, wire.Requests} {
		book, now := newBook(new(config.Config), netip.AddrPort{}), mono.Time(0)
		// second sends two datagrams in each beat, and counts them by host.
		second := func(answering ...netip.AddrPort) map[netip.Addr]int {
			sent := map[netip.Addr]int{}
			for range 100 {
				now = now.Add(10 * time.Millisecond)
				for _, node := range answering {
					d := wire.Datagram{Source: node}
					d.Audience = Reverse(audience)
					book.Note(now, []wire.Datagram{d})
				}
				for range 2 {
					for _, to := range book.Find(now, wire.Route{Audience: audience}, wire.Roster{live, dead}) {
						sent[to.Addr()]++
					}
				}
			}
			return sent
		}
		first, later, back := second(live), second(live), second(live, dead)
		if first[dead.Addr()] != 200 || later[live.Addr()] != 200 || later[dead.Addr()] != 20 || back[dead.Addr()] != 200 {
			t.Errorf("%v: at first %v, later %v, and after its return %v", audience, first, later, back)
		}
	}
}
