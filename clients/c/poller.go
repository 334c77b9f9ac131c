//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/understudy-ha/understudy/internal/container"
)

// A poller lists the handles that are ready. Its eventfd is readable while there are any.
type poller struct {
	common
	mu     sync.Mutex
	fd     int // It is -1 once the poller is closed.
	ready  container.FIFO[handle]
	listed map[handle]struct{}
}

func findPoller(id handle) (*poller, error) { return find[*poller](id, "poller") }

//export goPollerOpen
func goPollerOpen(out *handle, outFD *C.int) status {
	if err := cmp.Or(needed(out), needed(outFD)); err != nil {
		return report(err)
	}
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return report(os.NewSyscallError("eventfd", err))
	}
	*out = handles.add(&poller{common: common{id: handles.reserve()}, fd: fd, listed: map[handle]struct{}{}})
	*outFD = C.int(fd)
	return C.UNDERSTUDY_OK
}

func (p *poller) close(id handle) error {
	return p.release(id, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		fd := p.fd
		p.fd = -1
		return os.NewSyscallError("close", unix.Close(fd))
	})
}

func (p *poller) add(id handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.listed[id]; ok || p.fd < 0 {
		return
	}
	p.listed[id] = struct{}{}
	p.ready.Push(id)
	if p.ready.Len() == 1 {
		one := [8]byte{1}
		_, _ = unix.Write(p.fd, one[:]) // It fails only if the count overflows.
	}
}

//export goWatch
func goWatch(pollerID, id handle) status {
	p, errPoller := findPoller(pollerID)
	o, err := handles.get(id)
	err = cmp.Or(errPoller, err)
	if err == nil {
		err = o.watch(id, p)
	}
	if err == nil {
		p.add(id)
	}
	return report(err)
}

//export goPoll
func goPoll(id handle, ready *handle, capacity C.size_t, count *C.size_t) status {
	to, errRoom := room(ready, capacity, count)
	p, err := findPoller(id)
	err = cmp.Or(err, errRoom)
	if err != nil {
		return report(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	n := min(len(to), p.ready.Len())
	for i := range n {
		to[i] = p.ready.Pop()
		delete(p.listed, to[i])
	}
	if n > 0 && p.ready.Len() == 0 && p.fd >= 0 {
		var sum [8]byte
		_, _ = unix.Read(p.fd, sum[:]) // It fails only if the caller has read it, to the same effect.
	}
	*count = C.size_t(n)
	return C.UNDERSTUDY_OK
}
