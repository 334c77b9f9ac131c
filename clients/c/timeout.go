//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/mono"
)

// A timeout is the context of one wait. The standard one would allocate each time, and
// setting its timer can wake a second thread. This one is reused, and its timer is left
// running: when that rings early for the present wait, it is set again.
type timeout struct {
	done    chan struct{}
	expired atomic.Bool

	mu       sync.Mutex
	deadline mono.Time // It is Never between waits, and in one with no limit.
	alarm    mono.Time // The timer rings then, or Never.
	timer    *time.Timer
}

var timeouts = sync.Pool{New: func() any {
	return &timeout{done: make(chan struct{}), deadline: mono.Never, alarm: mono.Never}
}}

// noWait is the context of a timeout of zero.
var noWait = func() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	return ctx
}()

// A forever is the context of a wait with no limit.
type forever struct{ context.Context }

var noLimit loop.ThreadContext = forever{context.Background()}

func (forever) LockedToThread()  {}
func (*timeout) LockedToThread() {}

// startTimeout returns a context that must go to endTimeout.
func startTimeout(ms C.int) context.Context {
	switch {
	case ms < 0:
		return noLimit
	case ms == 0:
		return noWait
	}
	return newTimeout(ms)
}

// newTimeout is startTimeout for a wait that another thread may interrupt.
func newTimeout(ms C.int) *timeout {
	t := timeouts.Get().(*timeout)
	if ms < 0 {
		return t
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = mono.Now().Add(millis(ms))
	if t.deadline < t.alarm {
		t.setAlarm(millis(ms))
	}
	return t
}

func endTimeout(ctx context.Context) {
	t, ok := ctx.(*timeout)
	if !ok {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = mono.Never
	if !t.expired.Load() {
		timeouts.Put(t)
	}
}

// receive waits for an item, and prefers that to a timeout. It fails with errAgain or errEnded.
func receive[T any](from <-chan T, timeoutMS C.int) (item T, _ error) {
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	var open bool
	select {
	case item, open = <-from:
	case <-ctx.Done():
		select {
		case item, open = <-from:
		default:
			return item, errAgain
		}
	}
	if !open {
		return item, errEnded
	}
	return item, nil
}

func millis(ms C.int) time.Duration { return time.Duration(ms) * time.Millisecond }

func (t *timeout) setAlarm(left time.Duration) {
	t.alarm = t.deadline
	if t.timer == nil {
		t.timer = time.AfterFunc(left, t.ring)
	} else {
		t.timer.Reset(left)
	}
}

func (t *timeout) ring() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.alarm = mono.Never
	switch left := t.deadline.Sub(mono.Now()); {
	case t.deadline == mono.Never || t.expired.Load():
	case left > 0:
		t.setAlarm(left)
	default:
		t.expire()
	}
}

// expire ends the wait. Another thread may call it until the timeout goes to endTimeout.
func (t *timeout) expire() {
	if !t.expired.Swap(true) {
		close(t.done)
	}
}

func (t *timeout) Deadline() (time.Time, bool) {
	if t.deadline == mono.Never {
		return time.Time{}, false
	}
	return t.deadline.Clock(), true
}

func (t *timeout) Done() <-chan struct{} { return t.done }
func (t *timeout) Value(any) any         { return nil }

func (t *timeout) Err() error {
	if t.expired.Load() {
		return context.DeadlineExceeded
	}
	return nil
}
