//go:build !linux

package connector

import "golang.org/x/sys/unix"

// peerClosed may miss an orderly close here, which leaves it to net/http to notice.
const peerClosed = unix.POLLHUP

// acknowledged cannot tell here, so every request is cut off at its deadline.
func acknowledged(uintptr) int64 { return 0 }

func pollNow(fd unix.PollFd) bool {
	n, err := unix.Poll([]unix.PollFd{fd}, 0)
	return err == nil && n > 0
}
