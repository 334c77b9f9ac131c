package tcplink

import "syscall"

// receiveBuffer holds the answers to all that can be in flight. A server whose writes block
// may never notice that this process has frozen, and so never let another take its place.
const receiveBuffer = 4 << 20

// reserve sizes a socket before it connects, while the window can still be made to match.
func reserve(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, receiveBuffer) // The kernel grants what it may.
	})
}
