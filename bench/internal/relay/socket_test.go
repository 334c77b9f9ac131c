package relay

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

func TestMain(m *testing.M) { lan.Main(m) }

func TestForwardKeepsEveryDatagramsBounds(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	h := lan.New(t).Host("a")
	at := netip.AddrPortFrom(h.Addr, 7000)
	var in *net.UDPConn
	var out *sender
	h.Do(func() {
		var err error
		in, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
		check(err)
		out, err = dial(h.Addr, at)
		check(err)
	})
	defer in.Close()
	defer out.socket.Close()

	var datagrams [][]byte
	for i, size := range slices.Concat([]int{5, 5, 3, 3, 9, 1}, slices.Repeat([]int{maxDatagram}, maxSegments+1)) {
		datagrams = append(datagrams, bytes.Repeat([]byte{byte(i)}, size))
	}
	check(out.forward(datagrams))
	check(in.SetReadDeadline(time.Now().Add(10 * time.Second)))
	buf := make([]byte, 2*maxDatagram)
	for i, want := range datagrams {
		n, err := in.Read(buf)
		check(err)
		if !bytes.Equal(buf[:n], want) {
			t.Fatalf("datagram %d is %d bytes from %d, want %d bytes", i, n, buf[0], len(want))
		}
	}
}
