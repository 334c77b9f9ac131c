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
	watched
	pipe     [2]int // It interrupts a wait.
	deadline atomic.Pointer[time.Time]
}

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	p := &Poller{watched: noneWatched()}
	if err := unix.Pipe(p.pipe[:]); err != nil {
		return nil, err
	}
	p.watched[deadlineSlot].Fd = int32(p.pipe[0])
	unix.CloseOnExec(p.pipe[0])
	unix.CloseOnExec(p.pipe[1])
	return p, errors.Join(unix.SetNonblock(p.pipe[0], true), unix.SetNonblock(p.pipe[1], true))
}

// Watch makes s's datagrams end a Wait, which reports them as bit id.
func (p *Poller) Watch(s *Socket, id int) error {
	p.watched[id].Fd = int32(s.fd)
	return nil
}

// Ignore undoes any Watch. It must come before the socket is closed.
func (p *Poller) Ignore(s *Socket) { p.remove(s) }

// Mute is a hint that only Linux has a use for.
func (*Poller) Mute(int) {}

// Expect is a hint that only Linux has a use for.
func (*Poller) Expect() {}

// Stay changes nothing, since every Wait here keeps its thread.
func (*Poller) Stay() {}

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
				return p.poll(0), true
			}
			timeout = int(left/time.Millisecond) + 1
		}
		ready = p.poll(timeout)
	}
	return ready, false
}

func (p *Poller) poll(milliseconds int) Ready {
	if _, err := unix.Poll(p.watched[:], milliseconds); err != nil {
		return 0
	}
	return p.watched.ready() &^ (1 << deadlineSlot)
}

// Close closes the poller.
func (p *Poller) Close() {
	_ = unix.Close(p.pipe[0])
	_ = unix.Close(p.pipe[1])
}
