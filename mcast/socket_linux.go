package mcast

import (
	"errors"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

func (s *Socket) setOptions(group bool, opts Options) error {
	err := errors.Join(
		// The kernel clamps these without a word; Buffer reads the size back.
		unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, opts.Buffer),
		unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, opts.Buffer),
		// Without this, we would hear the group on any interface where anyone has joined it.
		unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0),
		// Nothing is fragmented, and ICMP is ignored: after one such message the kernel
		// would refuse full datagrams for ten minutes, even once the path was mended.
		unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE))
	if !opts.NoOffload {
		_ = unix.SetsockoptInt(s.fd, unix.SOL_UDP, unix.UDP_GRO, 1) // Without it, the kernel splits bursts for us.
	}
	if group {
		return errors.Join(err, unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	}
	_, unsupported := unix.GetsockoptInt(s.fd, unix.SOL_UDP, unix.UDP_SEGMENT)
	s.offload = unsupported == nil && !opts.NoOffload
	return err
}

func setFilter(c *ipv4.PacketConn, filter []bpf.Instruction) error {
	if filter == nil {
		return nil
	}
	raw, err := bpf.Assemble(filter)
	if err != nil {
		return err
	}
	return c.SetBPF(raw)
}

// Buffer returns the receive buffer that the kernel granted, in the terms of
// [Options.Buffer].
func (s *Socket) Buffer() int {
	doubled, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return doubled / 2
}

// Drops returns how many datagrams the kernel has dropped at this socket, for
// lack of room or by its filter.
func (s *Socket) Drops() uint64 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return uint64(info[unix.SK_MEMINFO_DROPS])
}
