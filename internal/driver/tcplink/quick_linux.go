package tcplink

import (
	"net"
	"syscall"
)

// A quickWriter writes on the caller's goroutine what the kernel takes at once, which
// saves waking another. It writes nothing to a connection with TLS.
type quickWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool
	bytes   []byte
	written int
}

func (q *quickWriter) attach(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		q.raw, _ = tcp.SyscallConn() // Without it, all bytes take the slow way.
	}
	q.attempt = func(fd uintptr) bool {
		// The slow way meets any error again, and reports it.
		n, _ := syscall.Write(int(fd), q.bytes)
		q.written = max(n, 0)
		return true
	}
}

func (q *quickWriter) write(b []byte) int {
	q.bytes, q.written = b, 0
	if q.raw != nil {
		_ = q.raw.Write(q.attempt)
	}
	return q.written
}
