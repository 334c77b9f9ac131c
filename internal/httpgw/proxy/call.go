package proxy

import (
	"context"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// callBytes is the size of a call's buffer, which holds most requests and replies.
const callBytes = 4 << 10

// A call is one request at the gateway, which may outlast its caller's wait. Calls are
// used again, so that a request needs no new buffer, channel or timer.
type call struct {
	buffer  []byte
	request terminal.Request
	reply   []byte
	err     error

	do      func()
	done    chan struct{}
	timer   *time.Timer
	overdue bool // The wait has ended, and the gateway has not.
}

func (h *handler) newCall() *call {
	if c, ok := h.spareCalls.Get().(*call); ok {
		return c
	}
	c := &call{buffer: make([]byte, callBytes), done: make(chan struct{}, 1), timer: time.NewTimer(h.timeout)}
	c.do = func() {
		// No context ends the wait, since giving up would withdraw nothing.
		c.reply, c.err = h.gateway.Do(context.Background(), c.request, c.request.Body) // The body is copied before a reply comes.
		c.done <- struct{}{}
	}
	return c
}

// await sends the request, and reports whether its outcome came in time.
func (c *call) await(timeout time.Duration) bool {
	c.timer.Reset(timeout)
	defer c.timer.Stop()
	go c.do()
	select {
	case <-c.done:
	case <-c.timer.C:
		c.overdue = true
	}
	return !c.overdue
}

// release frees a call and its slot, but an overdue one only once it has an outcome. Until
// then it holds a stream, and callers' retries would use up the cluster's.
func (h *handler) release(c *call) {
	if c.overdue {
		go func() {
			<-c.done
			<-h.slots
		}()
		return
	}
	c.request, c.reply, c.err = terminal.Request{}, nil, nil
	h.spareCalls.Put(c)
	<-h.slots
}
