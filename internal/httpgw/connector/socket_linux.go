package connector

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// peerClosed is the event of the other end closing a connection.
const peerClosed = unix.POLLRDHUP

// acknowledged returns how many of a dialled socket's bytes the other end has confirmed.
func acknowledged(fd uintptr) int64 {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return int64(info.Bytes_acked) - 1 // The kernel counts the SYN as a byte.
}

// pollNow does not tell the runtime of its system call, for the reason that rawtcp.Direct gives.
func pollNow(fd unix.PollFd) bool {
	var now unix.Timespec
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fd)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno == 0 && n > 0
}
