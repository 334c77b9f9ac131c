package mcast

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are raw system calls on preallocated headers. They never block, so the
// scheduler need not hear of them, and unlike ipv4.PacketConn's batches they
// allocate nothing for a datagram.

type mmsghdr struct {
	unix.Msghdr
	n uint32
}

type message struct {
	iov     unix.Iovec
	addr    unix.RawSockaddrInet4
	control struct {
		unix.Cmsghdr
		segment uint16 // It is the size of the datagrams in a burst that we send.
	}
}

func (m *message) header() mmsghdr {
	h := unix.Msghdr{Name: (*byte)(unsafe.Pointer(&m.addr)), Namelen: unix.SizeofSockaddrInet4, Iov: &m.iov}
	h.SetIovlen(1)
	return mmsghdr{Msghdr: h}
}

func (m *message) point(data []byte) {
	m.iov.Base = &data[0]
	m.iov.SetLen(len(data))
}

func mmsg(call uintptr, fd int, headers []mmsghdr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), 0, 0, 0)
	return int(n), errno
}

// networkOrder converts a port to or from a socket address's byte order.
func networkOrder(port uint16) uint16 {
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		return port
	}
	return bits.ReverseBytes16(port)
}

// mergedMessages is how many messages a Read takes while bursts come merged. More
// would be out of the processor's cache before they were opened.
const mergedMessages = 6

type receiver struct {
	messages []message
	controls []mergeControl
	headers  []mmsghdr
}

// A mergeControl is how the kernel gives the size of the datagrams in a merged burst.
type mergeControl struct {
	unix.Cmsghdr
	size int32
}

func (b *Batch) prepare() {
	count := b.Cap()
	b.messages, b.controls, b.headers = make([]message, count), make([]mergeControl, count), make([]mmsghdr, count)
	for i := range count {
		b.messages[i].point(b.buffer(i))
		b.headers[i] = b.messages[i].header()
		b.headers[i].Control = (*byte)(unsafe.Pointer(&b.controls[i]))
		b.headers[i].SetControllen(unix.CmsgSpace(4))
	}
}

// Read fills b with datagrams that have already arrived, and returns how many.
func (s *Socket) Read(b *Batch) int {
	headers := b.headers
	if s.merged {
		headers = headers[:min(len(headers), mergedMessages)]
	}
	n, errno := mmsg(unix.SYS_RECVMMSG, s.fd, headers)
	if errno != 0 {
		return 0
	}
	b.datagrams, b.full = b.datagrams[:0], n == len(headers)
	for i := range n {
		b.split(i)
	}
	s.merged = len(b.datagrams) > 4*n
	return len(b.datagrams)
}

// split adds the datagrams of the i-th message, and readies its header for the next Read.
func (b *Batch) split(i int) {
	h, from := &b.headers[i], &b.messages[i].addr
	source := netip.AddrPortFrom(netip.AddrFrom4(from.Addr), networkOrder(from.Port))
	data := b.buffer(i)[:h.n]
	if c := &b.controls[i]; h.Controllen > 0 && c.Type == unix.UDP_GRO && c.size > 0 {
		for size := int(c.size); len(data) > size; data = data[size:] {
			b.datagrams = append(b.datagrams, datagram{data[:size:size], source})
		}
	}
	b.datagrams = append(b.datagrams, datagram{data, source})
	h.SetControllen(unix.CmsgSpace(4))
}

type sender struct {
	messages []message
	headers  []mmsghdr
	burstOf  []int // It says which burst each message belongs to.
}

// Write sends the bursts. What the kernel will not take is lost, as it might be
// anywhere on the way; the error is the last reason it gave.
func (s *Socket) Write(bursts []Burst) (err error) {
	s.load(bursts)
	waited := false
	for done := 0; done < len(s.headers); {
		n, errno := mmsg(unix.SYS_SENDMMSG, s.fd, s.headers[done:])
		switch {
		case errno == 0:
			done += n
		case errno == unix.EINTR:
		case errno == unix.EAGAIN && !waited:
			// The link is slower than we are. One short wait beats a resend.
			waited = true
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, 1)
		case errno == unix.EAGAIN:
			return errno
		case s.headers[done].Control != nil && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE):
			// Some drivers and routes refuse offload only when it is used.
			s.offload = false
			return s.Write(bursts[s.burstOf[done]:])
		default:
			err = errno
			done++
		}
	}
	return err
}

func (s *Socket) load(bursts []Burst) {
	s.messages, s.headers, s.burstOf = s.messages[:0], s.headers[:0], s.burstOf[:0]
	for i, b := range bursts {
		step := b.Size
		if s.offload {
			step = len(b.Data)
		}
		for data := range slices.Chunk(b.Data, step) {
			m := message{addr: unix.RawSockaddrInet4{Family: unix.AF_INET, Port: networkOrder(b.To.Port()), Addr: b.To.Addr().As4()}}
			m.point(data)
			if len(data) > b.Size {
				m.control.Level, m.control.Type, m.control.segment = unix.SOL_UDP, unix.UDP_SEGMENT, uint16(b.Size)
				m.control.SetLen(unix.CmsgLen(2))
			}
			s.messages, s.burstOf = append(s.messages, m), append(s.burstOf, i)
		}
	}
	// Headers point into the messages, so they are made once those have stopped moving.
	for i := range s.messages {
		m := &s.messages[i]
		h := m.header()
		if m.control.segment != 0 {
			h.Control = (*byte)(unsafe.Pointer(&m.control))
			h.SetControllen(unix.CmsgSpace(2))
		}
		s.headers = append(s.headers, h)
	}
}
