package connector

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// peerClosed is the event of the other end closing a connection.
const peerClosed = unix.POLLRDHUP

// pollNow does not tell the runtime of its system call, for the reason that rawtcp.Direct gives.
func pollNow(fd unix.PollFd) bool {
	var now unix.Timespec
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fd)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno == 0 && n > 0
}
