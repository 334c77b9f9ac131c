package connector

import (
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/httpgw/rawtcp"
)

// A socket is a TCP connection, below any TLS. Closing it resets it, as does the death of
// the process. After an orderly close the kernel would go on sending what it holds, and
// so deliver an attempt long after it was given up, even behind later requests.
type socket struct {
	net.Conn
	tcp      *net.TCPConn
	raw      syscall.RawConn
	readable *poller
	offered  atomic.Int64 // It counts the bytes of every write that has begun.
	written  atomic.Int64 // It counts the bytes that the kernel has taken.
	peeking  bool         // A read that would wait returns errQuiet instead.
}

func newSocket(tcp *net.TCPConn) *socket {
	raw, _ := tcp.SyscallConn() // It fails only for a nil connection.
	_ = tcp.SetLinger(0)        // It fails only for a connection that has ended.
	return &socket{Conn: rawtcp.Direct(tcp), tcp: tcp, raw: raw, readable: newPoller(raw, unix.POLLIN)}
}

// bePolite makes the close an orderly one. It is for a socket that holds no attempt.
func (s *socket) bePolite() { _ = s.tcp.SetLinger(-1) }

// delivered reports whether the server's host has surely received the first n bytes.
func (s *socket) delivered(n int64) bool {
	var count int64
	err := s.raw.Control(func(fd uintptr) { count = acknowledged(fd) })
	return err == nil && count >= n
}

func (s *socket) Write(b []byte) (int, error) {
	s.offered.Add(int64(len(b)))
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
