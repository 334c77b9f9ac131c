package connector

import "golang.org/x/sys/unix"

// peerClosed is the event of the other end closing a connection.
const peerClosed = unix.POLLRDHUP
