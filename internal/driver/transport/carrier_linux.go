package transport

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	// lookEvery bounds the cost of looking at the carrier before a send.
	lookEvery = 200 * time.Microsecond
	// settleTime lets the switch's port follow the carrier.
	settleTime  = 20 * time.Millisecond
	discardPort = 9
)

// A carrierSocket keeps a short loss of carrier short. Linux forgets its neighbours
// when the carrier goes, and if its next ARP request is lost, it waits a second to
// ask again. Without privileges there are two cures, and each needs the other:
//
//   - Nothing is sent to a neighbour until the carrier is back, so that the first
//     request is not wasted.
//   - The neighbour's carrier may be back later than ours. So a host whose carrier
//     returns knocks at those that were sending to it, and they learn its address
//     from the ARP request that this causes.
type carrierSocket struct {
	*mcast.Socket
	link Link

	// Only the goroutine that writes uses these.
	flags             *unix.Ifreq
	lookAt, holdUntil mono.Time
	hadCarrier        bool

	callers  [256]atomic.Uint32 // These are recent sources, by the last byte of their address.
	changes  *os.File           // It brings the kernel's news of links. It is nil if we knock at nobody.
	watching sync.WaitGroup
}

// mindCarrier wraps a unicast socket. It is known if others find it by the file.
func mindCarrier(socket *mcast.Socket, link Link, known bool) (Socket, error) {
	flags, err := unix.NewIfreq(link.Interface.Name)
	s := &carrierSocket{Socket: socket, link: link, flags: flags}
	if err == nil && known {
		s.changes, err = linkChanges()
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	if known {
		s.watching.Go(s.watch)
	}
	return s, nil
}

func linkChanges() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK}); err != nil {
		return nil, errors.Join(os.NewSyscallError("netlink", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "netlink"), nil
}

func (s *carrierSocket) unwrap() *mcast.Socket { return s.Socket }

func (s *carrierSocket) Close() {
	if s.changes != nil {
		_ = s.changes.Close()
		s.watching.Wait()
	}
	s.Socket.Close()
}

func (s *carrierSocket) Write(bursts []mcast.Burst) error {
	if slices.ContainsFunc(bursts, s.needsARP) && s.holding() {
		bursts = slices.DeleteFunc(slices.Clone(bursts), s.needsARP)
	}
	return s.Socket.Write(bursts)
}

func (s *carrierSocket) needsARP(b mcast.Burst) bool {
	to := b.To.Addr()
	return !to.IsMulticast() && !to.IsLoopback() && to != s.link.Addr
}

// holding reports whether the carrier is lost, or has only just returned.
func (s *carrierSocket) holding() bool {
	now := mono.Now()
	if now >= s.lookAt {
		s.lookAt = now.Add(lookEvery)
		err := unix.IoctlIfreq(s.Descriptor(), unix.SIOCGIFFLAGS, s.flags)
		running := err != nil || s.flags.Uint16()&unix.IFF_RUNNING != 0
		s.hadCarrier = s.hadCarrier || running
		switch {
		case !running && s.hadCarrier:
			s.holdUntil = mono.Never
		case s.holdUntil == mono.Never:
			s.holdUntil = now.Add(settleTime)
		}
	}
	return now < s.holdUntil
}

func (s *carrierSocket) Read(b *mcast.Batch) int {
	n := s.Socket.Read(b)
	if n > 0 && s.changes != nil {
		_, source := b.Datagram(n - 1)
		a := source.Addr().As4()
		s.callers[a[3]].Store(binary.BigEndian.Uint32(a[:]))
	}
	return n
}

// watch knocks each time that the carrier returns, until the socket is closed.
func (s *carrierSocket) watch() {
	buf, lost := make([]byte, 32<<10), false
	for {
		n, err := s.changes.Read(buf)
		if err != nil && !errors.Is(err, unix.ENOBUFS) { // That one only says that some news was dropped.
			return
		}
		messages, _ := syscall.ParseNetlinkMessage(buf[:n])
		for _, m := range messages {
			var info unix.IfInfomsg
			if _, err := binary.Decode(m.Data, binary.NativeEndian, &info); err != nil || int(info.Index) != s.link.Interface.Index {
				continue
			}
			running := info.Flags&unix.IFF_RUNNING != 0
			if running && lost {
				time.Sleep(settleTime)
				s.knock()
			}
			lost = !running
		}
	}
}

// knock sends each recent source an empty datagram, which need not arrive.
func (s *carrierSocket) knock() {
	for i := range s.callers {
		var a [4]byte
		binary.BigEndian.PutUint32(a[:], s.callers[i].Swap(0))
		if a != [4]byte{} {
			_ = unix.Sendto(s.Descriptor(), nil, 0, &unix.SockaddrInet4{Addr: a, Port: discardPort})
		}
	}
}
