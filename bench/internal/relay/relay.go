// Package relay is the bare relay: Understudy's four hops and its listening
// backup, with nothing else. It does not number, store, resend or seal, so one
// lost datagram is a lost request.
package relay

import (
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

var (
	requests  = netip.MustParseAddrPort("239.192.0.1:7001")
	confirms  = netip.MustParseAddrPort("239.192.0.2:7002")
	responses = netip.MustParseAddrPort("239.192.0.3:7003")
)

// A hop passes on what it hears. With no To it only listens.
type hop struct{ From, To netip.AddrPort }

var server = rig.NewRole("relay", func(hops []hop) error {
	rig.ShareCores()
	failed := make(chan error)
	for _, h := range hops {
		in, err := listen(h.From)
		if err != nil {
			return err
		}
		pass := func([][]byte) error { return nil }
		if h.To.IsValid() {
			out, err := dial(h.To)
			if err != nil {
				return err
			}
			pass = out.send
		}
		go func() { failed <- pump(in, pass) }()
	}
	time.Sleep(joinDelay)
	rig.Ready()
	return <-failed
})

func pump(in *receiver, pass func([][]byte) error) error {
	for {
		datagrams, err := in.receive()
		if err != nil {
			return err
		}
		if err := pass(datagrams); err != nil {
			return err
		}
	}
}

// Start runs the relay on the LAN.
func Start(t lan.T, l *lan.LAN) *rig.System {
	forwards := netip.AddrPortFrom(l.Host("upstream").Addr, 7000)
	start := func(host string, hops ...hop) []*lan.Process {
		return []*lan.Process{server.Start(t, l.Host(host), hops)}
	}
	return &rig.System{
		Servers: map[rig.Part][]*lan.Process{
			rig.Upstream: start("upstream", hop{forwards, confirms}),
			rig.Primary:  start("a", hop{requests, forwards}, hop{confirms, responses}),
			rig.Backup:   start("b", hop{From: requests}, hop{From: confirms}),
		},
		Terminal: func(p load.Plan) []string { return terminal.Command(t, p) },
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
