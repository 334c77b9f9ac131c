//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"errors"
	"sync"

	"github.com/understudy-ha/understudy/terminal"
)

var errGivenUp = errors.New("the call was given up")

// A call is reused under a new handle once it has ended. So a thread that has found one
// must claim it, which checks that it still has that handle.
type call struct {
	common
	mu      sync.Mutex
	pending terminal.Pending
	onReady func() // It is notify, made once.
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
	if !k.mu.TryLock() {
		return misuse("another thread is using the call")
	}
	if k.id != id {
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
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	body, ended, err := k.pending.Wait(ctx, spare(reply))
	if !ended {
		k.mu.Unlock()
		return C.UNDERSTUDY_AGAIN
	}
	k.free()
	return reportReply(reply, body, err)
}

//export goCallCancel
func goCallCancel(id handle) status {
	k, err := claimCall(id)
	if err != nil {
		return report(err)
	}
	defer k.free()
	return report(k.pending.Cancel(errGivenUp))
}

func (k *call) close(id handle) error {
	if err := k.claim(id); err != nil {
		return err
	}
	defer k.free()
	_ = k.pending.Cancel(errGivenUp) // Whoever wants to know how it ended cancels it.
	return nil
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
