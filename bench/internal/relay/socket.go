package relay

import (
	"encoding/binary"
	"net"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/test/lan"
)

const (
	maxDatagram  = 1472 // This fits an MTU of 1500.
	maxSegments  = 44   // So many full datagrams fit one GSO send.
	readBatch    = 2 * maxSegments
	socketBuffer = 4 << 20
	// joinDelay lets the switch learn of a new member, as nothing is resent.
	joinDelay = 40 * time.Millisecond
)

type receiver struct {
	conn      *ipv4.PacketConn
	messages  []ipv4.Message
	datagrams [][]byte
	batch     int
}

func listen(addr netip.AddrPort) (*receiver, error) {
	ifi, err := net.InterfaceByName(lan.Interface)
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	r := &receiver{conn: ipv4.NewPacketConn(conn), messages: make([]ipv4.Message, readBatch), batch: 2}
	for i := range r.messages {
		r.messages[i].Buffers = [][]byte{make([]byte, maxDatagram)}
	}
	if addr.Addr().IsMulticast() {
		if err := r.conn.JoinGroup(ifi, net.UDPAddrFromAddrPort(addr)); err != nil {
			return nil, err
		}
	}
	return r, conn.SetReadBuffer(socketBuffer)
}

// receive returns datagrams that stay valid until the next call.
func (r *receiver) receive() ([][]byte, error) {
	n, err := r.conn.ReadBatch(r.messages[:r.batch], 0)
	if err != nil {
		return nil, err
	}
	// x/net prepares every message offered to it, which a lone datagram would
	// pay for in latency. So the batch follows the traffic.
	r.batch = min(readBatch, max(4*n, r.batch/2))
	r.datagrams = r.datagrams[:0]
	for _, m := range r.messages[:n] {
		r.datagrams = append(r.datagrams, m.Buffers[0][:m.N])
	}
	return r.datagrams, nil
}

type sender struct {
	conn     *ipv4.PacketConn
	messages []ipv4.Message
	controls map[int][]byte // It is indexed by segment size.
}

func dial(to netip.AddrPort) (*sender, error) {
	ifi, err := net.InterfaceByName(lan.Interface)
	if err != nil {
		return nil, err
	}
	addrs, err := ifi.Addrs()
	if err != nil {
		return nil, err
	}
	// The source address picks the interface, so a group needs no route.
	conn, err := net.DialUDP("udp4", &net.UDPAddr{IP: addrs[0].(*net.IPNet).IP}, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	s := &sender{conn: ipv4.NewPacketConn(conn), controls: map[int][]byte{}}
	if err := s.conn.SetMulticastLoopback(false); err != nil {
		return nil, err
	}
	return s, conn.SetWriteBuffer(socketBuffer)
}

// send makes one GSO message of each run of equal datagrams, without copying.
func (s *sender) send(datagrams [][]byte) error {
	s.messages = s.messages[:0]
	for len(datagrams) > 0 {
		size, n := len(datagrams[0]), 1
		// Only the last segment may be shorter.
		for n < min(len(datagrams), maxSegments) && len(datagrams[n-1]) == size && len(datagrams[n]) <= size {
			n++
		}
		m := ipv4.Message{Buffers: datagrams[:n]}
		if n > 1 {
			m.OOB = s.segmentControl(size)
		}
		s.messages, datagrams = append(s.messages, m), datagrams[n:]
	}
	for unsent := s.messages; len(unsent) > 0; {
		n, err := s.conn.WriteBatch(unsent, 0)
		if err != nil {
			return err
		}
		unsent = unsent[n:]
	}
	return nil
}

func (s *sender) segmentControl(size int) []byte {
	control := s.controls[size]
	if control == nil {
		control = make([]byte, unix.CmsgSpace(2))
		header := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
		header.Level, header.Type = unix.SOL_UDP, unix.UDP_SEGMENT
		header.SetLen(unix.CmsgLen(2))
		binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(size))
		s.controls[size] = control
	}
	return control
}
