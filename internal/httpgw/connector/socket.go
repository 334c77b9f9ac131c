package connector

import (
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/httpgw/rawtcp"
)

// A socket is a TCP connection, below any TLS.
type socket struct {
	net.Conn
	raw      syscall.RawConn
	readable *poller
	written  atomic.Int64 // It counts the bytes that the kernel has taken.
	peeking  bool         // A read that would wait returns errQuiet instead.
}

func newSocket(tcp *net.TCPConn) *socket {
	raw, _ := tcp.SyscallConn() // It fails only for a nil connection.
	return &socket{Conn: rawtcp.Direct(tcp), raw: raw, readable: newPoller(raw, unix.POLLIN)}
}

func (s *socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	s.written.Add(int64(n))
	return n, err
}

func (s *socket) Read(b []byte) (int, error) {
	if s.peeking && !s.readable.ready() {
		return 0, errQuiet
	}
	return s.Conn.Read(b)
}

// A poller asks the kernel about a socket. Only one goroutine at a time may use it.
type poller struct {
	raw    syscall.RawConn
	ask    func(fd uintptr) // It is made once, or each request would allocate it.
	result bool
}

func newPoller(raw syscall.RawConn, events int16) *poller {
	p := &poller{raw: raw}
	p.ask = func(fd uintptr) { p.result = pollNow(unix.PollFd{Fd: int32(fd), Events: events}) }
	return p
}

// ready reports whether the kernel has one of the events for the socket, or an error.
func (p *poller) ready() bool { return p.raw.Control(p.ask) != nil || p.result }

// errQuiet is a temporary net.Error, so that TLS reads on after it.
var errQuiet net.Error = quiet{}

type quiet struct{}

func (quiet) Error() string   { return "there is nothing to read" }
func (quiet) Timeout() bool   { return true }
func (quiet) Temporary() bool { return true }
