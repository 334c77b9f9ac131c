//go:build unix

// Package mcast is the gateway's UDP sockets: multicast groups on one chosen
// interface, read and written in batches. It serves the other packages of this
// module; its API is not promised to other programs.
//
// Sockets never block and are kept out of the runtime's poller, so that a
// datagram wakes nobody unless a [Poller] watches for it.
package mcast

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// Options are what all of a process's sockets share.
type Options struct {
	Interface *net.Interface
	Buffer    int  // The socket asks for so many bytes in each direction.
	NoOffload bool // The kernel neither splits nor merges bursts.
}

// A Socket is a UDP socket. One goroutine may read while another writes.
type Socket struct {
	fd      int
	offload bool
	merged  bool // The last Read found mostly merged bursts.
	sender
}

// Join returns a socket that hears one group, on the chosen interface only.
// Where the kernel can, it drops what filter rejects.
func Join(group netip.AddrPort, filter []bpf.Instruction, opts Options) (*Socket, error) {
	// The standard library would bind the wildcard address instead of the group's,
	// and hear everything sent to the port.
	// A filter would judge a merged burst by its first datagram.
	opts.NoOffload = opts.NoOffload || filter != nil
	s, err := open(group, opts, func(c *ipv4.PacketConn) error {
		if err := setFilter(c, filter); err != nil {
			return err
		}
		return c.JoinGroup(opts.Interface, &net.UDPAddr{IP: group.Addr().AsSlice()})
	})
	if err != nil {
		return nil, fmt.Errorf("join %s on %s: %w", group, opts.Interface.Name, err)
	}
	return s, nil
}

// Bind returns a socket on a unicast address, which sends to groups through the
// chosen interface and no further than the LAN.
func Bind(addr netip.AddrPort, opts Options) (*Socket, error) {
	s, err := open(addr, opts, func(c *ipv4.PacketConn) error {
		return errors.Join(c.SetMulticastInterface(opts.Interface), c.SetMulticastTTL(1), c.SetMulticastLoopback(true))
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", addr, err)
	}
	return s, nil
}

func open(addr netip.AddrPort, opts Options, configure func(*ipv4.PacketConn) error) (*Socket, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	s := &Socket{fd: fd}
	if err := s.setUp(addr, opts, configure); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Socket) setUp(addr netip.AddrPort, opts Options, configure func(*ipv4.PacketConn) error) error {
	if err := errors.Join(unix.SetNonblock(s.fd, true), s.setOptions(addr.Addr().IsMulticast(), opts)); err != nil {
		return err
	}
	if err := unix.Bind(s.fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}); err != nil {
		return err
	}
	// Options belong to the socket, so they outlast the copy they are set through.
	dup, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(dup), "udp")
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(configure(ipv4.NewPacketConn(conn)), conn.Close(), file.Close())
}

// Close closes the socket, which nobody may be using.
func (s *Socket) Close() { _ = unix.Close(s.fd) }

// Descriptor returns the socket's descriptor, which is valid until Close.
func (s *Socket) Descriptor() int { return s.fd }

// Offload reports whether the kernel splits bursts for this socket.
func (s *Socket) Offload() bool { return s.offload }

// A Burst is datagrams back to back, all but the last Size bytes long.
type Burst struct {
	To   netip.AddrPort
	Data []byte
	Size int
}
