//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"
)

var errClosed = misuse("the handle is closed")

// An object is what a handle stands for.
type object interface {
	base() *common
	// These are told the handle by which the object was found, since a call may have another by now.
	close(id handle) error
	watch(id handle, p *poller) error
}

// common is the part that all objects have.
type common struct {
	id     handle
	parent handle // Closing the parent closes this too. It may be zero.
	poller atomic.Pointer[poller]
	// opening is nil for an object that works from the start.
	opening *task
	latest  atomic.Pointer[task] // understudy_wait waits for this one.
}

func (c *common) base() *common { return c }

func (c *common) watch(_ handle, p *poller) error {
	c.poller.Store(p)
	return nil
}

// release frees the handle, and then calls end, unless another thread has been quicker.
func (c *common) release(id handle, end func() error) error {
	if !handles.remove(id) {
		return errClosed
	}
	defer c.notify()
	return end()
}

// notify tells the poller, if there is one. It never blocks.
func (c *common) notify() {
	if p := c.poller.Load(); p != nil {
		p.add(c.id)
	}
}

// handles has every object that is open.
var handles = table{objects: map[handle]object{}}

type table struct {
	mu      sync.RWMutex
	last    handle
	objects map[handle]object
}

// reserve returns a handle that was never used.
func (t *table) reserve() handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last++
	return t.last
}

// add publishes an object, which must be complete, since any thread can find it from then on.
func (t *table) add(o object) handle {
	id := o.base().id
	t.mu.Lock()
	defer t.mu.Unlock()
	t.objects[id] = o
	return id
}

func (t *table) get(id handle) (object, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch o := t.objects[id]; {
	case o != nil:
		return o, nil
	case id == 0 || id > t.last:
		return nil, misuse(fmt.Sprintf("%d is not a handle", id))
	}
	return nil, errClosed
}

// remove reports whether the handle was still there.
func (t *table) remove(id handle) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, found := t.objects[id]
	delete(t.objects, id)
	return found
}

func (t *table) children(parent handle) (ids []handle) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for id, o := range t.objects {
		if o.base().parent == parent {
			ids = append(ids, id)
		}
	}
	return ids
}

// find returns a handle's object, if that is of the named kind and has opened.
func find[T object](id handle, kind string) (none T, _ error) {
	o, err := handles.get(id)
	if err != nil {
		return none, err
	}
	found, ok := o.(T)
	if !ok {
		return none, misuse(fmt.Sprintf("handle %d is not a %s", id, kind))
	}
	switch opening := o.base().opening; {
	case opening == nil:
	case !opening.ended.Load():
		return none, misuse(fmt.Sprintf("the %s is still opening: call understudy_wait first", kind))
	case opening.err != nil:
		return none, misuse(fmt.Sprintf("the %s did not open: %v", kind, opening.err))
	}
	return found, nil
}

func closeHandle(id handle) error {
	o, err := handles.get(id)
	if err != nil {
		return err
	}
	return o.close(id)
}

//export goClose
func goClose(id handle) status { return report(closeHandle(id)) }
