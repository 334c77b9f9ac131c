package lan

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// EnableGRO makes every host, present or to come, merge the frames that reach it
// together, as most real cards do. The switch still carries them one by one.
func (l *LAN) EnableGRO() {
	l.t.Helper()
	l.gro = true
	for _, h := range l.hosts {
		h.enableGRO()
	}
}

func (h *Host) enableGRO() {
	h.lan.t.Helper()
	// A veth does not merge frames from a peer that could have sent them whole.
	must(h.lan.t, h.lan.sw.onThread(func() error { return setOffload(h.port, unix.ETHTOOL_STSO, 0) }))
	must(h.lan.t, h.ns.onThread(func() error { return setOffload(Interface, unix.ETHTOOL_SGRO, 1) }))
}

// setOffload does what `ethtool -K` does, so that tests need no such program.
func setOffload(device string, command, value uint32) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// This is a struct ifreq that points to a struct ethtool_value.
	request := struct {
		name  [unix.IFNAMSIZ]byte
		value *[2]uint32
		_     [16]byte
	}{value: &[2]uint32{command, value}}
	copy(request.name[:], device)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("ethtool command %#x on %s: %w", command, device, errno)
	}
	return nil
}
