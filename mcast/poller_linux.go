package mcast

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Poller lets one goroutine wait for several sockets. It is an epoll set that
// the runtime's poller watches, so waiting parks a goroutine and not a thread.
//
// Deadlines are a timerfd in the set. A runtime timer would wake a second thread
// each time it is set, and make every wait program the clock.
type Poller struct {
	fd     int
	timer  int
	file   *os.File
	conn   syscall.RawConn
	check  func(uintptr) bool // It is made once, or each wait would allocate a closure.
	events [slots]unix.EpollEvent
	watched
	muted, ready Ready

	expecting bool
	spins     spinBudget
	overdue   atomic.Bool // It ends a spin, which cannot see the file's deadline.

	staying bool        // The present or next Wait keeps its thread.
	asleep  atomic.Bool // It does so in the kernel, where only the timer can end it.

	setting  sync.Mutex
	deadline time.Time // The timer is set for then.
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
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), watched: noneWatched()}
	p.check = func(uintptr) bool { return p.poll() != 0 || p.spin() || p.unmute() }
	p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("timerfd_create", err), p.file.Close())
	}
	p.conn, err = p.file.SyscallConn()
	return p, errors.Join(err, p.watch(p.timer, deadlineSlot))
}

// Watch makes s's datagrams end a Wait, which reports them as bit id.
func (p *Poller) Watch(s *Socket, id int) error { return p.watch(s.fd, id) }

func (p *Poller) watch(fd, id int) error {
	p.watched[id].Fd, p.muted = int32(fd), p.muted&^(1<<id)
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(id)})
}

// Ignore undoes any Watch. It must come before the socket is closed.
func (p *Poller) Ignore(s *Socket) {
	p.remove(s)
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, s.fd, nil)
}

// SetDeadline ends the present or next Wait at t. Any goroutine may call it.
func (p *Poller) SetDeadline(t time.Time) {
	left := time.Until(t)
	passed := left <= 0
	if passed {
		p.overdue.Store(true)
		_ = p.file.SetReadDeadline(t) // This readies the waiter without a system call.
		if !p.asleep.Load() {
			return
		}
		left = 1 // Zero would stop the timer.
	}
	p.setting.Lock()
	defer p.setting.Unlock()
	if p.timer >= 0 && (passed || !t.Equal(p.deadline)) {
		p.deadline = t
		_ = unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil)
	}
}

// Wait returns the watched sockets that have datagrams, and whether the
// deadline has passed. It waits until there is one or the other.
func (p *Poller) Wait() (ready Ready, expired bool) {
	if !p.await() {
		_ = p.file.SetReadDeadline(time.Time{})
		p.overdue.Store(false)
		p.ready, expired = p.poll(), true
	}
	p.expecting, p.staying = false, false
	if p.ready.Has(deadlineSlot) {
		var count uint64
		_, _, _ = unix.RawSyscall(unix.SYS_READ, uintptr(p.timer), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
		expired = true
	}
	return p.ready &^ (1 << deadlineSlot), expired
}

// await returns once something is ready, or reports false if a deadline had passed when it was set.
func (p *Poller) await() bool {
	if !p.staying {
		return p.conn.Read(p.check) == nil
	}
	for id := range deadlineSlot {
		if p.watched[id].Fd >= 0 {
			p.Mute(id)
		}
	}
	for !p.overdue.Load() && !p.check(0) {
		p.asleep.Store(true)
		if !p.overdue.Load() {
			_, _ = unix.Ppoll(p.watched[:], nil, nil) // A signal only brings another round.
		}
		p.asleep.Store(false)
	}
	return !p.overdue.Load()
}

// Stay makes the next Wait sleep in the kernel, on its own thread. That is for a goroutine
// that is locked to one: parked as usual, it would be woken by way of a second thread.
func (p *Poller) Stay() { p.staying = true }

// Expect tells the next Wait that an answer is due, and that no other goroutine
// needs this one's thread meanwhile. It may then poll briefly before it sleeps.
func (p *Poller) Expect() { p.expecting = true }

// spin reports whether anything became ready.
func (p *Poller) spin() bool {
	if !p.expecting {
		return false
	}
	p.expecting = false
	began := time.Now()
	if !p.spins.allows(began) {
		return false
	}
	var took time.Duration
	for ; p.ready == 0 && took <= longestSpin && !p.overdue.Load(); took = time.Since(began) {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // The answer may need this core.
		p.poll()
	}
	p.spins.settle(took, p.ready != 0)
	for id := range deadlineSlot {
		if p.ready.Has(id) { // The next datagram is likely to be found by a spin too.
			p.Mute(id)
		}
	}
	return p.ready != 0
}

// Mute is for a socket with a flood of datagrams. Until a Wait is about to
// sleep, they stop signalling, which would wake the runtime's idle thread for each.
func (p *Poller) Mute(id int) {
	if !p.muted.Has(id) {
		p.muted |= 1 << id
		p.signal(id, 0)
	}
}

func (p *Poller) signal(id int, events uint32) {
	// It fails only for a socket that is not watched.
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, int(p.watched[id].Fd), &unix.EpollEvent{Events: events, Fd: int32(id)})
}

func (p *Poller) poll() Ready {
	p.ready = 0
	if p.muted == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), slots, 0, 0, 0)
		for i := 0; errno == 0 && i < int(n); i++ {
			p.ready |= 1 << p.events[i].Fd
		}
		return p.ready
	}
	var now unix.Timespec
	if _, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p.watched)), slots, uintptr(unsafe.Pointer(&now)), 0, 0, 0); errno == 0 {
		p.ready = p.watched.ready()
	}
	return p.ready
}

// unmute comes before a sleep, and reports false. A socket that has a datagram by then signals at once.
func (p *Poller) unmute() bool {
	for id := 0; p.muted != 0 && !p.staying; id++ {
		if p.muted.Has(id) {
			p.muted &^= 1 << id
			p.signal(id, unix.EPOLLIN)
		}
	}
	return false
}

// Close closes the poller.
func (p *Poller) Close() {
	p.setting.Lock()
	defer p.setting.Unlock()
	_ = p.file.Close()
	_ = unix.Close(p.timer)
	p.timer = -1
}
