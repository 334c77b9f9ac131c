package load

import (
	"slices"
	"sync/atomic"
	"time"
)

// One Send takes at most this much when no window says otherwise.
const (
	batchBodies = 512
	batchBytes  = 256 << 10
)

// A driver keeps one stream loaded.
type driver struct {
	stream Stream
	plan   Plan
	rec    *recorder
	audit  audit
	bodies [][]byte
	dues   []time.Duration

	sent, replied atomic.Uint64
	room          chan struct{} // It is signalled when replied grows.
}

func newDriver(s Stream, p Plan, rec *recorder, a audit) *driver {
	batch := p.Window
	if batch == 0 {
		batch = max(1, min(batchBodies, batchBytes/p.Size))
	}
	return &driver{
		stream: s, plan: p, rec: rec, audit: a,
		bodies: slices.Collect(slices.Chunk(make([]byte, batch*p.Size), p.Size)),
		room:   make(chan struct{}, 1),
	}
}

// run returns once it has stopped sending. Replies are still taken after that.
func (d *driver) run(stop <-chan struct{}, fail func(error)) {
	if d.plan.Idle {
		return
	}
	var err error
	if d.plan.Rate == 0 && d.plan.Window > 0 {
		err = d.lockstep(stop)
	} else {
		go func() { fail(d.receiveAll()) }()
		err = d.sendAll(stop)
	}
	if err != nil {
		fail(err)
	}
}

// lockstep answers each reply with a new request, with no goroutine hand-off.
func (d *driver) lockstep(stop <-chan struct{}) error {
	for {
		if !closed(stop) {
			if err := d.send(d.space(), d.rec.now(), 0); err != nil {
				return err
			}
		} else if d.space() == d.plan.Window {
			return nil
		}
		if err := d.receive(); err != nil {
			return err
		}
	}
}

func (d *driver) sendAll(stop <-chan struct{}) error {
	var pace *pacer
	if d.plan.Rate > 0 {
		var err error
		pace, err = newPacer(d.plan.Rate/float64(d.plan.Streams), d.rec.now)
		if err != nil {
			return err
		}
		defer pace.close()
	}
	for !closed(stop) {
		n := d.space()
		if n == 0 {
			<-d.room
			continue
		}
		first, step := d.rec.now(), 0.0
		if pace != nil {
			due, err := pace.wait(d.sent.Load())
			if err != nil {
				return err
			}
			n, first, step = min(n, due), pace.dueAt(d.sent.Load()), pace.step
		}
		if err := d.send(n, first, step); err != nil {
			return err
		}
	}
	return nil
}

// space is how many requests the next Send may take.
func (d *driver) space() int {
	if d.plan.Window == 0 {
		return len(d.bodies)
	}
	return d.plan.Window - int(d.sent.Load()-d.replied.Load())
}

// send sends n requests that were due step nanoseconds apart.
func (d *driver) send(n int, first time.Duration, step float64) error {
	number := d.sent.Add(uint64(n)) - uint64(n)
	for i, body := range d.bodies[:n] {
		d.audit.write(body, number+uint64(i), first+time.Duration(float64(i)*step))
	}
	return d.stream.Send(d.bodies[:n])
}

func (d *driver) receiveAll() error {
	for {
		if err := d.receive(); err != nil {
			return err
		}
		select {
		case d.room <- struct{}{}:
		default:
		}
	}
}

// receive waits for at least one reply.
func (d *driver) receive() error {
	d.dues = d.dues[:0]
	for len(d.dues) == 0 {
		replies, err := d.stream.Recv()
		if err != nil {
			return err
		}
		for _, reply := range replies {
			due, err := d.audit.check(reply)
			if err != nil {
				return err
			}
			d.dues = append(d.dues, due)
		}
	}
	d.rec.record(d.audit.stream, d.dues)
	d.replied.Add(uint64(len(d.dues)))
	return nil
}
