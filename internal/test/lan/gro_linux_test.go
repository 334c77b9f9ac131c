package lan

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func setUDPOption(t *testing.T, c *net.UDPConn, option, value int) {
	raw, err := c.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { must(t, unix.SetsockoptInt(int(fd), unix.SOL_UDP, option, value)) }))
}

func TestOnlyGROMergesFrames(t *testing.T) {
	const segment, segments = 1000, 10
	l, a, b := pair(t)
	setUDPOption(t, a.unicast, unix.UDP_SEGMENT, segment)
	// It sends a burst, and reports whether any read returned more than a frame.
	merges := func(to *peer) (merged bool) {
		setUDPOption(t, to.multicast, unix.UDP_GRO, 1)
		buf := make([]byte, segment*segments)
		_, err := a.unicast.WriteToUDPAddrPort(buf, group)
		must(t, err)
		must(t, to.multicast.SetReadDeadline(time.Now().Add(patience)))
		for left := len(buf); left > 0; {
			n, err := to.multicast.Read(buf)
			must(t, err)
			left -= n
			merged = merged || n > segment
		}
		return merged
	}
	if merges(b) {
		t.Error("frames were merged without GRO")
	}
	l.EnableGRO()
	Eventually(t, patience, "a present host merges frames", func() bool { return merges(b) })
	c := newPeer(t, l.Host("c"))
	connected(t, a, c)
	Eventually(t, patience, "a new host merges frames", func() bool { return merges(c) })
}
