package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/upstream"
)

const positionLimit = 1000

// The exchange is the upstream. It sees each order once, so the checks that need
// state belong here. It does nothing about repeats.
type exchange struct {
	mu        sync.Mutex
	positions map[string]int // Each terminal has one, which includes its open orders.
	resting   map[upstream.Stream]map[int]order
	unfilled  []placed
	ledger    io.Writer
}

type placed struct {
	order
	stream upstream.Stream
}

func runExchange(ctx context.Context, cfg *config.Config, ledger io.Writer) error {
	x := &exchange{positions: map[string]int{}, resting: map[upstream.Stream]map[int]order{}, ledger: ledger}
	go func() {
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			x.match()
		}
	}()
	return upstream.Run(ctx, cfg, upstream.Options{Handler: upstream.Async(x.handle), OnClose: x.disconnect})
}

// handle never sees an order whose deadline has passed: the library rejects those.
func (x *exchange) handle(_ context.Context, d *upstream.Delivery, r upstream.Responder) {
	x.mu.Lock()
	defer x.mu.Unlock()
	o, ok := parseOrder(d.Body)
	position := x.positions[d.Terminal] + o.quantity
	switch {
	case !ok:
		r.Reject("not an order")
	case o.verb == cancel:
		o, ok = x.resting[d.Stream][o.id]
		if !ok {
			r.Reject("no such order is resting")
			return
		}
		x.withdraw(d.Stream, o, cancelled)
		r.Reply([]byte(cancelled))
	case position > positionLimit || position < -positionLimit:
		r.Reject("over the position limit")
	default:
		x.positions[d.Terminal] = position
		x.place(d.Stream, o)
		r.Reply([]byte(accepted))
	}
}

func (x *exchange) place(s upstream.Stream, o order) {
	x.record(accepted, o)
	if o.verb == market {
		x.unfilled = append(x.unfilled, placed{o, s})
		return
	}
	if x.resting[s] == nil {
		x.resting[s] = map[int]order{}
	}
	x.resting[s][o.id] = o
}

func (x *exchange) withdraw(s upstream.Stream, o order, why step) {
	delete(x.resting[s], o.id)
	x.positions[s.Terminal()] -= o.quantity
	x.record(why, o)
}

// match fills the market orders, and tells each desk with an event.
func (x *exchange) match() {
	x.mu.Lock()
	defer x.mu.Unlock()
	later := x.unfilled[:0]
	for _, p := range x.unfilled {
		switch err := p.stream.Push(p.encode()); {
		case err == nil:
			x.record(filled, p.order)
		case errors.Is(err, upstream.ErrStreamFull): // The desk is slow to read.
			later = append(later, p)
		default:
			x.withdraw(p.stream, p.order, disconnected)
		}
	}
	x.unfilled = later
}

// disconnect cancels the orders of a desk that has closed its stream, or died.
func (x *exchange) disconnect(s upstream.Stream, _ bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, o := range x.resting[s] {
		x.withdraw(s, o, disconnected)
	}
	delete(x.resting, s)
}

func (x *exchange) record(s step, o order) {
	if _, err := fmt.Fprintln(x.ledger, s, o.id); err != nil {
		log.Fatal(err)
	}
}
