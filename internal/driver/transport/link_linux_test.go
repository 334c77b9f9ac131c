package transport

import (
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { lan.Main(m) }

// A station is a host with a transport, and a socket on a known port.
type station struct {
	*lan.Host
	t         *testing.T
	transport Transport
	link      Link
	socket    Socket
}

func newStation(t *testing.T, l *lan.LAN, name string) *station {
	s := &station{Host: l.Host(name), t: t}
	cfg := &config.Config{Network: config.Network{Interface: netip.PrefixFrom(s.Addr, 24).Masked().String(), SocketBuffer: 1 << 16}}
	var err error
	s.Do(func() { s.transport, err = New(cfg) })
	must(t, err)
	t.Cleanup(s.transport.Close)
	s.link, err = s.look()
	must(t, err)
	s.Do(func() { s.socket, err = s.transport.Open(s.link, s.at(), wire.Everyone) })
	must(t, err)
	t.Cleanup(s.socket.Close)
	return s
}

func (s *station) at() netip.AddrPort { return netip.AddrPortFrom(s.Addr, 7400) }

func (s *station) look() (link Link, err error) {
	s.Do(func() { link, err = s.transport.Link() })
	return link, err
}

func (s *station) ip(args ...string) {
	if p := s.Start("ip", args...); p.Wait(patience) != 0 {
		s.t.Fatal(p.Stderr())
	}
}

func (s *station) send(to *station, text string) {
	_ = s.socket.Write([]mcast.Burst{{To: to.at(), Data: []byte(text), Size: len(text)}})
}

func (s *station) reaches(to *station, text string) {
	batch := mcast.NewBatch(1)
	lan.Eventually(s.t, patience, "a datagram arrives "+text, func() bool {
		s.send(to, text)
		for to.socket.Read(batch) > 0 {
			if data, _ := batch.Datagram(0); string(data) == text {
				return true
			}
		}
		return false
	})
}

func (s *station) awaitCarrier(want bool) {
	lan.Eventually(s.t, patience, "the carrier changes", func() bool {
		link, err := s.look()
		return err == nil && (link.Interface.Flags&net.FlagRunning != 0) == want
	})
}

func TestALinkIsKeptUntilItIsSurelyGone(t *testing.T) {
	s := newStation(t, lan.New(t), "a")
	kept := func(when string) {
		t.Helper()
		if link, err := s.look(); err != nil || link.Addr != s.Addr {
			t.Errorf("%s, the link is %v, %v", when, link.Addr, err)
		}
	}
	floating := s.Addr.As4()
	floating[3] = 200
	s.ip("link", "add", "other", "up", "type", "bridge")
	s.ip("address", "add", netip.AddrFrom4(floating).String()+"/24", "dev", "other")
	kept("with a second interface in the subnet")
	s.ip("link", "delete", "other")

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	s.Do(func() {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})
		link, err := s.transport.Link()
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
		if err != nil || link.Addr != s.Addr {
			t.Errorf("with no descriptor to spare, the link is %v, %v", link.Addr, err)
		}
	})

	s.RemoveAddress()
	if _, err := s.look(); err == nil {
		t.Error("the link outlives its address")
	}
	s.Reconnect()
	kept("with the address back")
}

// The kernel is set to wait an hour after a lost ARP request, so only its absence can pass.
func TestALostCarrierWastesNoARPRequest(t *testing.T) {
	for _, senderFirst := range []bool{false, true} {
		l := lan.New(t)
		sender, receiver := newStation(t, l, "a"), newStation(t, l, "b")
		sender.reaches(receiver, "at first")
		sender.Do(func() {
			if err := os.WriteFile("/proc/sys/net/ipv4/neigh/"+sender.link.Interface.Name+"/retrans_time_ms", []byte("3600000"), 0); err != nil {
				t.Error(err)
			}
		})
		order := []*station{receiver, sender}
		if senderFirst {
			order = []*station{sender, receiver}
		}
		for _, s := range order {
			s.Unplug()
			s.awaitCarrier(false)
		}
		for _, s := range order {
			for range 3 {
				sender.send(receiver, "lost")
				time.Sleep(2 * settleTime)
			}
			s.Reconnect()
			s.awaitCarrier(true)
		}
		sender.reaches(receiver, "after the blink")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
