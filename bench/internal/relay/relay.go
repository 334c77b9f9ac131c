// Package relay is the bare relay: Understudy's four hops and its listening
// backup, on Understudy's own sockets and poller. It does not number, store,
// resend or seal, so one lost datagram is a lost request.
package relay

import (
	"net/netip"
	"runtime"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// nap is how long a backup under traffic leaves its sockets unread.
const nap = time.Millisecond

var (
	requests = netip.MustParseAddrPort("239.192.0.1:7001")
	confirms = netip.MustParseAddrPort("239.192.0.2:7002")
)

// A station passes what it hears at each From to the To of the same index. With
// no To it is a backup, and only listens.
type station struct {
	Addr     netip.Addr
	From, To []netip.AddrPort
}

var server = rig.NewRole("relay", func(s station) error {
	runtime.GOMAXPROCS(1) // One goroutine does all the work, and a second thread would only add hand-offs.
	in, err := listen(s.From...)
	if err != nil {
		return err
	}
	outs := make([]*sender, len(s.To))
	for id, to := range s.To {
		outs[id], err = dial(s.Addr, to)
		if err != nil {
			return err
		}
	}
	time.Sleep(joinDelay)
	rig.Ready()
	if len(outs) == 0 {
		return overhear(in)
	}
	return pass(in, outs)
})

func pass(in *receiver, outs []*sender) error {
	for {
		ready, _ := in.Wait()
		for id, out := range outs {
			if !ready.Has(id) {
				continue
			}
			if err := out.forward(in.read(id)); err != nil {
				return err
			}
			in.Expect()
		}
	}
}

// overhear reads on a timer for as long as there is traffic, as Understudy's backup does.
func overhear(in *receiver) error {
	for {
		in.Wait()
		for _, s := range in.sockets {
			in.Ignore(s)
		}
		for busy := true; busy; {
			in.SetDeadline(time.Now().Add(nap))
			in.Wait()
			busy = false
			for _, s := range in.sockets {
				for more := true; more; {
					some := s.Read(in.batch) > 0
					busy, more = busy || some, some && in.batch.Full()
				}
			}
		}
		if err := in.watchAll(); err != nil {
			return err
		}
	}
}

// Start runs the relay on the LAN. It serves one terminal, whose address it is
// told, so that datagrams need no header.
func Start(t lan.T, l *lan.LAN) *rig.System {
	type addresses = []netip.AddrPort
	forwards := netip.AddrPortFrom(l.Host("upstream").Addr, 7000)
	responses := netip.AddrPortFrom(rig.TerminalHost(l, 0).Addr, 7003)
	start := func(host string, from, to addresses) []*lan.Process {
		h := l.Host(host)
		return []*lan.Process{server.Start(t, h, station{h.Addr, from, to})}
	}
	return &rig.System{
		Servers: map[rig.Part][]*lan.Process{
			rig.Upstream: start("upstream", addresses{forwards}, addresses{confirms}),
			rig.Primary:  start("a", addresses{requests, confirms}, addresses{forwards, responses}),
			rig.Backup:   start("b", addresses{requests, confirms}, nil),
		},
		Terminal: func(p load.Plan) []string { return terminal.Command(t, terminalArgs{responses, p}) },
	}
}

// Windows returns the windows worth trying for a body size: from a few GSO sends
// to as many datagrams as fill most of a socket's buffer.
func Windows(size int) (windows []int) {
	for _, datagrams := range []int{3 * maxSegments, 8 * maxSegments, 20 * maxSegments, 50 * maxSegments} {
		if size <= maxDatagram {
			windows = append(windows, datagrams*(maxDatagram/size))
		} else if w := datagrams * pieceSize / size; w > 0 {
			windows = append(windows, w)
		}
	}
	return windows
}
