package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/understudy-ha/understudy/internal/machine/sender"
)

// A Pending is [Client.Do] in two steps, for a program that cannot give each call a
// goroutine. It is for one goroutine at a time. The zero value is ready for Start,
// and so is one whose call has ended.
type Pending struct {
	caller *caller  // It is nil unless a call is under way.
	unsent *Request // It waits for the caller's stream to open. The loop's lock guards it.
	ready  func()
}

var errNoCall = errors.New("terminal: no call is under way")

// Start begins a call and does not wait. It copies the request. An error matches [ErrNotSent].
func (p *Pending) Start(c *Client, request Request) error {
	if p.caller != nil {
		return fmt.Errorf("%w: the last call has not ended", ErrNotSent)
	}
	b := batch{requests: []Request{request}, call: true}
	size, err := b.measure(c.window)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	p.unsent, p.ready = nil, nil
	k := c.idleCaller(anyCaller)
	if k == nil {
		return p.sendOnceOpen(c, request)
	}
	if err := c.sendCall(context.Background(), k, &b, size); err != nil {
		return err
	}
	p.caller = k
	return nil
}

func (p *Pending) sendOnceOpen(c *Client, request Request) error {
	s, err := c.startOpen("", false)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	request.Body, request.Head, request.Key = bytes.Clone(request.Body), bytes.Clone(request.Head), strings.Clone(request.Key)
	p.caller, p.unsent = &caller{Stream: s}, &request
	s.watch(p.onOpening)
	return nil
}

// onOpening runs within the machine's Advance if the stream has opened, and that goes on to send.
func (p *Pending) onOpening() {
	k := p.caller
	if k.state.State() == sender.Open {
		b := batch{requests: []Request{*p.unsent}, call: true}
		b.sendOn(k.client.machine, k.state)
		k.used, p.unsent = true, nil
		k.watch(p.ready)
	} else if p.ready != nil {
		p.ready()
	}
}

// Watch is as [Stream.Watch], and lasts until the call ends.
func (p *Pending) Watch(ready func()) {
	if p.caller == nil {
		return
	}
	p.caller.client.loop.Lock()
	defer p.caller.client.loop.Unlock()
	p.ready = ready
	if p.unsent == nil {
		p.caller.watch(ready)
	}
}

// Wait returns what [Client.Do] would, and ends the call. If ctx ends first, it reports
// false instead, and the call goes on.
func (p *Pending) Wait(ctx context.Context, buf []byte) (reply []byte, ended bool, err error) {
	k := p.caller
	if k == nil {
		return nil, true, errNoCall
	}
	c := k.client
	c.loop.Lock()
	defer c.loop.Unlock()
	outcome, err := k.nextOutcome(ctx, k.result[:])
	if err != nil && k.failure() == nil {
		return nil, false, nil
	}
	if err != nil {
		return nil, true, p.giveUp(err)
	}
	k.watch(nil)
	p.caller = nil
	reply, err = c.endCall(k, outcome, buf)
	return reply, true, err
}

// Cancel ends the call as the end of its context ends [Client.Do]. It returns that
// error, which matches [ErrNotSent] or [ErrUnknown], and why.
func (p *Pending) Cancel(why error) error {
	if p.caller == nil {
		return errNoCall
	}
	c := p.caller.client
	c.loop.Lock()
	defer c.loop.Unlock()
	return p.giveUp(why)
}

func (p *Pending) giveUp(why error) error {
	k := p.caller
	k.watch(nil)
	p.caller = nil
	if p.unsent != nil {
		k.close()
		return fmt.Errorf("%w: %w", ErrNotSent, why)
	}
	k.client.abandon(context.Background(), k)
	return fmt.Errorf("%w: %w", ErrUnknown, why)
}
