//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// A task is slow work on a goroutine of its own, so that C can wait for it in steps or not at all.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	ended  atomic.Bool // It is a cheaper way to ask whether err is set.
	told   atomic.Bool // A wait has returned err.
	err    error
}

// start runs work as the object's latest task. A limit that is not above zero is none.
func (c *common) start(limit time.Duration, work func(context.Context) error) *task {
	return c.startWithin(context.Background(), limit, work)
}

// startWithin is start for a task that the end of parent stops.
func (c *common) startWithin(parent context.Context, limit time.Duration, work func(context.Context) error) *task {
	life, cancel := context.WithCancel(parent)
	t := &task{cancel: cancel, done: make(chan struct{})}
	c.latest.Store(t)
	go func() {
		defer cancel()
		ctx := life
		if limit > 0 {
			limited, release := context.WithTimeout(life, limit)
			defer release()
			ctx = limited
		}
		t.err = work(ctx)
		if t.err != nil && life.Err() != nil {
			t.err = closedError{t.err}
		}
		t.ended.Store(true)
		close(t.done)
		c.notify()
	}()
	return t
}

// A closedError is that of a task whose handle was closed under it.
type closedError struct{ cause error }

func (e closedError) Error() string   { return "the handle was closed meanwhile" }
func (e closedError) Unwrap() []error { return []error{e.cause, terminal.ErrClosed} }

// stop cancels the task, and reports whether it succeeded all the same.
func (t *task) stop() bool {
	t.cancel()
	<-t.done
	return t.err == nil
}

func (t *task) wait(timeoutMS C.int) error {
	if _, err := receive(t.done, timeoutMS); errors.Is(err, errAgain) {
		return err
	}
	t.told.Store(true)
	return t.err
}

// open gives an object a handle, and opens it with work. Unless that is to be left to the
// background, it waits, and frees the handle again if the work fails.
func open(o object, background C.bool, limit time.Duration, out *handle, work func(context.Context) error) error {
	if out == nil {
		return errNull
	}
	c := o.base()
	c.id = handles.reserve()
	c.opening = c.start(limit, work)
	*out = handles.add(o)
	if background {
		return nil
	}
	err := c.opening.wait(C.UNDERSTUDY_FOREVER)
	if err != nil {
		*out = 0
		_ = closeHandle(c.id) // The first error says more.
	}
	return err
}

//export goWait
func goWait(id handle, timeoutMS C.int) status {
	o, err := handles.get(id)
	if err != nil {
		return report(err)
	}
	t := o.base().latest.Load()
	if t == nil {
		return report(misuse("the handle has nothing to wait for in the background"))
	}
	return report(t.wait(timeoutMS))
}
