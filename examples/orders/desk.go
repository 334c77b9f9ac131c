package main

import (
	"context"
	"fmt"
	"time"

	"github.com/understudy-ha/understudy/terminal"
)

// A desk is a terminal. It has no code for a failover, which shows only as delay.
type desk struct {
	stream   *terminal.Stream
	book     book
	open     map[int]verb // These were accepted, and are neither filled nor cancelled.
	unfilled int
	rejected map[string]int // It counts the rejections for each reason.
}

// A slip is an order, and how long it is good for.
type slip struct {
	order
	within time.Duration
}

func newDesk(stream *terminal.Stream) *desk {
	return &desk{stream: stream, book: book{}, open: map[int]verb{}, rejected: map[string]int{}}
}

// trade sends the orders and returns once each has its outcome, and each market
// order its fill. After each outcome it calls progress with the number so far.
func (d *desk) trade(ctx context.Context, slips []slip, progress func(int)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		for _, s := range slips {
			if _, err := d.stream.SendRequests(ctx, terminal.Request{Body: s.encode(), Deadline: time.Now().Add(s.within)}); err != nil {
				fail(err)
				return
			}
		}
	}()
	results := make([]terminal.Result, 64)
	for done := 0; done < len(slips) || d.unfilled > 0; {
		n, err := d.stream.Recv(ctx, results)
		if err != nil {
			return fmt.Errorf("after %d outcomes, with %d fills to come: %w", done, d.unfilled, err)
		}
		for _, r := range results[:n] {
			switch r.Kind {
			case terminal.Event:
				d.onFill(r.Body)
				continue
			case terminal.Replied: // Outcomes come in the order of their requests.
				d.onReply(slips[done].order)
			case terminal.Rejected:
				d.rejected[string(r.Body)]++
			case terminal.Unknown:
				return fmt.Errorf("order %d may or may not have been placed: %s", slips[done].id, r.Body)
			}
			done++
			progress(done)
		}
	}
	return nil
}

func (d *desk) onReply(o order) {
	if o.verb == cancel {
		d.book[entry{cancelled, o.id}]++
		delete(d.open, o.id)
		return
	}
	d.book[entry{accepted, o.id}]++
	d.open[o.id] = o.verb
	if o.verb == market {
		d.unfilled++
	}
}

func (d *desk) onFill(event []byte) {
	o, _ := parseOrder(event)
	d.book[entry{filled, o.id}]++
	if d.open[o.id] == market {
		delete(d.open, o.id)
		d.unfilled--
	}
}

// close leaves the exchange to cancel what is open.
func (d *desk) close() error {
	for id := range d.open {
		d.book[entry{disconnected, id}]++
	}
	return d.stream.Close()
}
