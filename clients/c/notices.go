//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"errors"
	"sync"

	"github.com/understudy-ha/understudy/internal/driver/workers"
	"github.com/understudy-ha/understudy/upstream"
)

// notices turns the upstream's callbacks, which come one at a time, into something to take.
// Each callback returns only when its notice has been dealt with, since the journal then forgets it.
type notices struct {
	next      chan notice // It is closed once the server has stopped.
	dealtWith chan struct{}
	discarded chan struct{}
	onNotice  func()
	handler   workers.Handler

	taking sync.Mutex
	owed   bool // A callback waits for dealtWith.
}

type notice struct {
	kind   C.understudy_notice
	stream upstream.Stream
}

// newNotices sets the callbacks in opts.
func newNotices(opts *upstream.Options, onNotice func()) *notices {
	n := &notices{next: make(chan notice, 1), dealtWith: make(chan struct{}, 1), discarded: make(chan struct{}), onNotice: onNotice}
	n.handler = workers.Handler(opts.Handler)
	opts.OnRestore = func(s upstream.Stream) { n.tell(C.UNDERSTUDY_NOTICE_RESTORED, s) }
	opts.OnClose = func(s upstream.Stream, expired bool) {
		if expired {
			n.tell(C.UNDERSTUDY_NOTICE_EXPIRED, s)
		} else {
			n.tell(C.UNDERSTUDY_NOTICE_CLOSED, s)
		}
	}
	return n
}

func (n *notices) tell(kind C.understudy_notice, s upstream.Stream) {
	select {
	case n.next <- notice{kind, s}:
	case <-n.discarded:
	}
	n.onNotice()
	select {
	case <-n.dealtWith:
	case <-n.discarded:
		if len(n.dealtWith) == 0 {
			n.handler.Unheard()
		} else {
			<-n.dealtWith
		}
	}
}

// discard lets the callbacks go, now and later, since nobody will take their notices. The journal keeps those.
func (n *notices) discard() {
	if n != nil {
		close(n.discarded)
	}
}

func (n *notices) end() {
	if n != nil {
		close(n.next)
	}
}

//export goTakeNotice
func goTakeNotice(id handle, kind *C.understudy_notice, out *handle, timeoutMS C.int) status {
	s, err := findServer(id)
	err = cmp.Or(err, needed(kind), needed(out))
	switch {
	case err != nil:
		return report(err)
	case s.notices == nil:
		return report(misuse("the server was made without the option notices"))
	case !s.notices.taking.TryLock():
		return report(misuse("another thread is taking the server's notices"))
	}
	n := s.notices
	defer n.taking.Unlock()
	if n.owed {
		n.owed = false
		select {
		case n.dealtWith <- struct{}{}:
		case <-n.discarded:
		}
	}
	taken, err := receive(n.next, timeoutMS)
	switch {
	case errors.Is(err, errEnded):
		return report(upstream.ErrStopped)
	case err != nil:
		return report(err)
	}
	n.owed = true
	*kind, *out = taken.kind, newPeer(taken.stream)
	return C.UNDERSTUDY_OK
}
