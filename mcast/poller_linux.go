package mcast

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Poller lets one goroutine wait for several sockets. It is an epoll set that
// the runtime's poller watches, so waiting parks a goroutine and not a thread.
type Poller struct {
	fd     int
	file   *os.File
	conn   syscall.RawConn
	check  func(uintptr) bool // Made once, as a closure would be for each wait.
	events [MaxWatched]unix.EpollEvent
	ready  Ready
}

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	p.check = func(uintptr) bool { return p.Poll() != 0 }
	p.conn, err = p.file.SyscallConn()
	return p, err
}

// Watch makes s's datagrams end a Wait, which reports them as bit id.
func (p *Poller) Watch(s *Socket, id int) error {
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(id)})
}

// Ignore undoes Watch.
func (p *Poller) Ignore(s *Socket) { _ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, s.fd, nil) }

// SetDeadline ends the present or next Wait at t. Any goroutine may call it.
func (p *Poller) SetDeadline(t time.Time) { _ = p.file.SetReadDeadline(t) }

// Wait returns the watched sockets that have datagrams, and whether the
// deadline has passed. It waits until there is one or the other.
func (p *Poller) Wait() (ready Ready, expired bool) {
	if p.conn.Read(p.check) != nil {
		return p.Poll(), true
	}
	return p.ready, false
}

// Poll returns the watched sockets that have datagrams now.
func (p *Poller) Poll() Ready {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), MaxWatched, 0, 0, 0)
	p.ready = 0
	if errno == 0 {
		for _, e := range p.events[:n] {
			p.ready |= 1 << e.Fd
		}
	}
	return p.ready
}

// Close closes the poller.
func (p *Poller) Close() { _ = p.file.Close() }
