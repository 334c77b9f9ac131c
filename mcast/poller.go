//go:build unix

package mcast

import "golang.org/x/sys/unix"

// MaxWatched bounds the ids of the sockets that a [Poller] watches.
const MaxWatched = 7

// One more slot has whatever ends a wait at its deadline.
const (
	deadlineSlot = MaxWatched
	slots        = MaxWatched + 1
)

// Ready has one bit for each id of a socket with datagrams to read.
type Ready uint8

// Has reports whether the socket with the given id is ready.
func (r Ready) Has(id int) bool { return r&(1<<id) != 0 }

// watched has each id's socket, as poll takes them.
type watched [slots]unix.PollFd

func noneWatched() (w watched) {
	for id := range w {
		w[id] = unix.PollFd{Fd: -1, Events: unix.POLLIN}
	}
	return w
}

func (w *watched) remove(s *Socket) {
	for id := range w {
		if w[id].Fd == int32(s.fd) {
			w[id].Fd = -1
		}
	}
}

func (w *watched) ready() (ready Ready) {
	for id, fd := range w {
		if fd.Fd >= 0 && fd.Revents != 0 {
			ready |= 1 << id
		}
	}
	return ready
}
