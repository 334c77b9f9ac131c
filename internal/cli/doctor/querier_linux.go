package doctor

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/mcast"
)

const (
	igmpQuery = 0x11
	// membership is long enough for the kernel to report a join before the leave.
	membership = 100 * time.Millisecond
)

// findQuerier returns the source of the first IGMP query, or zero if ctx ends
// first. General queries may be minutes apart, but a querier asks at once when a
// host leaves a group; so it joins and leaves one that is unlikely to be in use.
func findQuerier(ctx context.Context, iface *net.Interface) (netip.Addr, error) {
	// The IP layer would drop a query for a group that we have left.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return netip.Addr{}, err
	}
	file := os.NewFile(uintptr(fd), "igmp")
	defer file.Close()
	const protocolOffset, headers = 9, 128
	onlyIGMP := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: protocolOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.IPPROTO_IGMP, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: headers},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	ip := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	if err := errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(onlyIGMP)), Filter: &onlyIGMP[0]}),
		unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &unix.PacketMreq{Ifindex: int32(iface.Index), Type: unix.PACKET_MR_ALLMULTI}),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: ip, Ifindex: iface.Index}),
	); err != nil {
		return netip.Addr{}, err
	}
	spare := netip.AddrFrom4([4]byte{239, 196, byte(1 + rand.IntN(255)), byte(rand.IntN(256))})
	member, err := mcast.Join(netip.AddrPortFrom(spare, 0), nil, mcast.Options{Interface: iface})
	if err != nil {
		return netip.Addr{}, err
	}
	time.Sleep(membership)
	member.Close()

	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	for buf := make([]byte, headers); ; {
		n, err := file.Read(buf)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return netip.Addr{}, nil
		}
		if err != nil {
			return netip.Addr{}, err
		}
		if h, err := ipv4.ParseHeader(buf[:n]); err == nil && h.Len < n && buf[h.Len] == igmpQuery {
			from, _ := netip.AddrFromSlice(h.Src.To4())
			return from, nil
		}
	}
}
