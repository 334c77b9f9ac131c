//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/understudy-ha/understudy/terminal"
)

var (
	errGivenUp      = errors.New("the call was given up")
	errClosedInWait = fmt.Errorf("another thread gave the call up: %w", terminal.ErrClosed)
)

// A call is reused under a new handle once it has ended. So a thread that has found one
// must claim it, which checks that it still has that handle.
type call struct {
	common
	onReady func() // It is notify, made once.

	mu      sync.Mutex
	pending terminal.Pending // While there is a waiter, only that may use it, and without the lock.
	waiter  *timeout
	givenUp chan error // Whoever has interrupted the waiter learns here how the call ended.
}

var calls = sync.Pool{New: func() any {
	k := new(call)
	k.onReady = k.notify
	return k
}}

//export goCall
func goCall(id handle, from *C.understudy_request, reply *C.understudy_buffer, timeoutMS C.int) status {
	var request terminal.Request
	c, err := findClient(id)
	err = cmp.Or(err, viewRequest(from, &request), checkBuffer(reply))
	if err != nil {
		return report(err)
	}
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	body, err := c.client.Do(ctx, request, spare(reply))
	return reportReply(reply, body, err)
}

func reportReply(reply *C.understudy_buffer, body []byte, err error) status {
	if rejected, ok := errors.AsType[*terminal.RejectedError](err); ok {
		set(reply, rejected.Reason)
	} else {
		set(reply, body)
	}
	return report(err)
}

//export goCallStart
func goCallStart(id handle, from *C.understudy_request, out *handle) status {
	var request terminal.Request
	c, err := findClient(id)
	err = cmp.Or(err, viewRequest(from, &request), needed(out))
	if err != nil {
		return report(err)
	}
	k := calls.Get().(*call)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.pending.Start(c.client, request); err != nil {
		calls.Put(k)
		return report(err)
	}
	k.id = handles.reserve()
	*out = handles.add(k)
	return C.UNDERSTUDY_OK
}

// claimCall returns a call with its lock.
func claimCall(id handle) (*call, error) {
	k, err := find[*call](id, "call")
	if err != nil {
		return nil, err
	}
	return k, k.claim(id)
}

func (k *call) claim(id handle) error {
	if err := k.lock(id); err != nil {
		return err
	}
	if k.waiter != nil {
		k.mu.Unlock()
		return misuse("another thread is waiting for the call")
	}
	return nil
}

// lock is claim for a call that may have a waiter.
func (k *call) lock(id handle) error {
	k.mu.Lock()
	if k.id != id || k.givenUp != nil {
		k.mu.Unlock()
		return errClosed
	}
	return nil
}

// free takes a claimed call that has ended.
func (k *call) free() {
	handles.remove(k.id)
	k.id = 0
	k.poller.Store(nil)
	k.mu.Unlock()
	calls.Put(k)
}

//export goCallWait
func goCallWait(id handle, reply *C.understudy_buffer, timeoutMS C.int) status {
	if err := checkBuffer(reply); err != nil {
		return report(err)
	}
	k, err := claimCall(id)
	if err != nil {
		return report(err)
	}
	body, ended, err := k.wait(spare(reply), timeoutMS)
	if !ended {
		k.mu.Unlock()
		return C.UNDERSTUDY_AGAIN
	}
	k.free()
	return reportReply(reply, body, err)
}

// wait takes a claimed call. It lets go of the lock meanwhile, so that another thread can give the call up.
func (k *call) wait(buf []byte, timeoutMS C.int) (body []byte, ended bool, err error) {
	if timeoutMS == 0 {
		return k.pending.Wait(noWait, buf)
	}
	ctx := newTimeout(timeoutMS)
	defer endTimeout(ctx)
	k.waiter = ctx
	k.mu.Unlock()
	body, ended, err = k.pending.Wait(ctx, buf)
	k.mu.Lock()
	givenUp := k.givenUp
	k.waiter, k.givenUp = nil, nil
	switch {
	case givenUp == nil:
	case ended:
		givenUp <- errClosed // The outcome came first, and the handle goes with it.
	default:
		ended, err = true, k.pending.Cancel(errClosedInWait)
		givenUp <- err
	}
	return body, ended, err
}

// giveUp ends the call and any wait for it, and returns how it ended, or errClosed.
func (k *call) giveUp(id handle) error {
	if err := k.lock(id); err != nil {
		return err
	}
	if k.waiter == nil {
		defer k.free()
		return k.pending.Cancel(errGivenUp)
	}
	givenUp := make(chan error, 1)
	k.givenUp = givenUp
	k.waiter.expire()
	k.mu.Unlock()
	return <-givenUp
}

//export goCallCancel
func goCallCancel(id handle) status {
	k, err := find[*call](id, "call")
	if err == nil {
		err = k.giveUp(id)
	}
	return report(err)
}

func (k *call) close(id handle) error {
	if err := k.giveUp(id); errors.Is(err, errClosed) {
		return err
	}
	return nil // Whoever wants to know how it ended cancels it.
}

func (k *call) watch(id handle, p *poller) error {
	if err := k.claim(id); err != nil {
		return err
	}
	defer k.mu.Unlock()
	k.poller.Store(p)
	k.pending.Watch(k.onReady)
	return nil
}
