//go:build !race

package rawtcp

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// directBytes bounds a direct system call, which the runtime cannot interrupt.
const directBytes = 64 << 10

// Direct returns c with reads and writes that do not tell the runtime of their system calls.
// Those never block, yet a write takes long enough for the runtime to hand its thread's work
// to another, and then to keep watch every 20 µs. One goroutine may read while one writes.
func Direct(c *net.TCPConn) net.Conn {
	raw, err := c.SyscallConn()
	if err != nil {
		return c
	}
	d := &direct{TCPConn: c, raw: raw}
	d.receive, d.send = d.tryReceive, d.trySend
	return d
}

type direct struct {
	*net.TCPConn
	raw           syscall.RawConn
	in, out       transfer
	receive, send func(fd uintptr) (done bool) // They are made once, or each call would allocate.
}

// A transfer is a read or a write that is under way.
type transfer struct {
	buffer []byte
	done   int
	errno  syscall.Errno
}

// try makes one system call, and reports whether the socket was ready for it.
func (t *transfer) try(call, fd, flags uintptr) (ready bool) {
	for rest := t.buffer[t.done:]; ; {
		n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0)
		switch errno {
		case unix.EINTR:
			continue
		case unix.EAGAIN:
			return false
		case 0:
			t.done += int(n)
		default:
			t.errno = errno
		}
		return true
	}
}

func (d *direct) tryReceive(fd uintptr) bool { return d.in.try(unix.SYS_RECVFROM, fd, 0) }

func (d *direct) trySend(fd uintptr) bool {
	for d.out.done < len(d.out.buffer) && d.out.errno == 0 {
		if !d.out.try(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

func (d *direct) Read(b []byte) (int, error) {
	if len(b) == 0 || len(b) > directBytes {
		return d.TCPConn.Read(b)
	}
	d.in = transfer{buffer: b}
	n, err := d.result("read", &d.in, d.raw.Read(d.receive))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) Write(b []byte) (int, error) {
	if len(b) > directBytes {
		return d.TCPConn.Write(b)
	}
	d.out = transfer{buffer: b}
	return d.result("write", &d.out, d.raw.Write(d.send))
}

// result words an error as package net does.
func (d *direct) result(op string, t *transfer, err error) (int, error) {
	t.buffer = nil
	switch {
	case t.errno != 0:
		err = &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	case err != nil:
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			failed.Op = op
		}
	}
	return t.done, err
}
