package connector

import (
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A socket is a TCP connection, below any TLS.
type socket struct {
	net.Conn
	raw     syscall.RawConn
	written atomic.Int64 // It counts the bytes that the kernel has taken.
	peeking bool         // A read that would wait returns errQuiet instead.
}

func (s *socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	s.written.Add(int64(n))
	return n, err
}

func (s *socket) Read(b []byte) (int, error) {
	if s.peeking && !s.polls(unix.POLLIN) {
		return 0, errQuiet
	}
	return s.Conn.Read(b)
}

// polls reports whether the kernel has one of the events for the socket, or an error.
func (s *socket) polls(events int16) bool {
	ready := false
	err := s.raw.Control(func(fd uintptr) {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
		ready = err == nil && n > 0
	})
	return ready || err != nil
}

// errQuiet is a temporary net.Error, so that TLS reads on after it.
var errQuiet net.Error = quiet{}

type quiet struct{}

func (quiet) Error() string   { return "there is nothing to read" }
func (quiet) Timeout() bool   { return true }
func (quiet) Temporary() bool { return true }
