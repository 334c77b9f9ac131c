//go:build unix && !linux

package mcast

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

func (s *Socket) setOptions(group bool, opts Options) error {
	for _, option := range []int{unix.SO_RCVBUF, unix.SO_SNDBUF} {
		// BSD kernels refuse a size that Linux would clamp.
		for size := opts.Buffer; size > 0 && unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, option, size) != nil; size /= 2 {
		}
	}
	if !group {
		return nil
	}
	return errors.Join(unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
}

func setFilter(*ipv4.PacketConn, []bpf.Instruction) error { return nil }

// Buffer returns the receive buffer that the kernel granted.
func (s *Socket) Buffer() int {
	size, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return size
}

// Drops returns zero: only Linux counts drops by socket.
func (s *Socket) Drops() uint64 { return 0 }

type receiver struct{}

func (b *Batch) prepare() {}

// Read fills b with datagrams that have already arrived, and returns how many.
func (s *Socket) Read(b *Batch) int {
	for i := range b.Cap() {
		n, from, err := unix.Recvfrom(s.fd, b.buffer(i), 0)
		addr, ok := from.(*unix.SockaddrInet4)
		if err != nil || !ok {
			return i
		}
		b.set(i, n, netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port)))
	}
	return b.Cap()
}

type sender struct{}

// Write sends the bursts. What the kernel will not take is lost, as it might be
// anywhere on the way; the error is the last reason it gave.
func (s *Socket) Write(bursts []Burst) (err error) {
	for _, b := range bursts {
		to := &unix.SockaddrInet4{Addr: b.To.Addr().As4(), Port: int(b.To.Port())}
		for data := range slices.Chunk(b.Data, b.Size) {
			if failed := unix.Sendto(s.fd, data, 0, to); failed != nil {
				err = failed
			}
		}
	}
	return err
}
