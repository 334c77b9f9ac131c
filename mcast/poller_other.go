//go:build unix && !linux

package mcast

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Poller lets one goroutine wait for several sockets.
type Poller struct {
	fds      [MaxWatched + 1]unix.PollFd // The last is the pipe that interrupts a wait.
	pipe     [2]int
	deadline atomic.Pointer[time.Time]
}

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	p := &Poller{}
	if err := unix.Pipe(p.pipe[:]); err != nil {
		return nil, err
	}
	for i := range p.fds {
		p.fds[i] = unix.PollFd{Fd: -1, Events: unix.POLLIN}
	}
	p.fds[MaxWatched].Fd = int32(p.pipe[0])
	unix.CloseOnExec(p.pipe[0])
	unix.CloseOnExec(p.pipe[1])
	return p, errors.Join(unix.SetNonblock(p.pipe[0], true), unix.SetNonblock(p.pipe[1], true))
}

// Watch makes s's datagrams end a Wait, which reports them as bit id.
func (p *Poller) Watch(s *Socket, id int) error {
	p.fds[id].Fd = int32(s.fd)
	return nil
}

// Ignore undoes Watch.
func (p *Poller) Ignore(s *Socket) {
	for i := range MaxWatched {
		if p.fds[i].Fd == int32(s.fd) {
			p.fds[i].Fd = -1
		}
	}
}

// SetDeadline ends the present or next Wait at t. Any goroutine may call it.
func (p *Poller) SetDeadline(t time.Time) {
	p.deadline.Store(&t)
	_, _ = unix.Write(p.pipe[1], []byte{0})
}

// Wait returns the watched sockets that have datagrams, and whether the
// deadline has passed. It waits until there is one or the other.
func (p *Poller) Wait() (ready Ready, expired bool) {
	for ready == 0 {
		var drain [64]byte
		_, _ = unix.Read(p.pipe[0], drain[:])
		timeout := -1
		if t := p.deadline.Load(); t != nil {
			left := time.Until(*t)
			if left <= 0 {
				return p.Poll(), true
			}
			timeout = int(left/time.Millisecond) + 1
		}
		ready = p.poll(timeout)
	}
	return ready, false
}

// Poll returns the watched sockets that have datagrams now.
func (p *Poller) Poll() Ready { return p.poll(0) }

func (p *Poller) poll(milliseconds int) (ready Ready) {
	if _, err := unix.Poll(p.fds[:], milliseconds); err != nil {
		return 0
	}
	for id, fd := range p.fds[:MaxWatched] {
		if fd.Fd >= 0 && fd.Revents != 0 {
			ready |= 1 << id
		}
	}
	return ready
}

// Close closes the poller.
func (p *Poller) Close() {
	_ = unix.Close(p.pipe[0])
	_ = unix.Close(p.pipe[1])
}
