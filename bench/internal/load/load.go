// Package load is the load process, the same for every contender. It sends
// requests, checks every reply, and reports to the process that started it.
//
// Each line on standard input is answered with the [Interval] since the line
// before. At the end of input it stops sending, and fails unless every request
// gets its reply.
package load

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"
)

// drainTimeout is how long a silence at the end must last to count as a loss.
const drainTimeout = 3 * time.Second

// A Plan describes the load from one process.
type Plan struct {
	Size    int // A body has so many bytes, and at least MinSize.
	Streams int
	// Window caps the requests in flight on each stream. With 0 the contender's
	// own flow control does.
	Window int
	// Rate is the requests offered each second over all streams, whatever the
	// replies do. With 0 a request goes out whenever there is room.
	Rate float64
	// Call selects the contender's call-and-wait interface, if it has one.
	Call bool
	// Pack joins up to so many bodies into one message. All else still counts bodies.
	Pack int `json:",omitzero"`
	// Idle opens the streams, and sends nothing.
	Idle bool `json:",omitzero"`
	// Method matters only to HTTP callers.
	Method Method `json:",omitzero"`
}

// A Method is how an HTTP caller sends a body.
type Method int

// A GET has its body in the query.
const (
	PostWithKey Method = iota
	GetWithKey
	Get
)

// A Stream is a contender's pipelined way to an echo. Send and Recv may run at once.
type Stream interface {
	// Send is done with the bodies when it returns.
	Send(bodies [][]byte) error
	// Recv waits for replies, which stay valid until the next Recv.
	Recv() ([][]byte, error)
}

// A Client opens streams to a contender.
type Client struct {
	Open func() (Stream, error)
	// Ordered makes a reply out of order an error. A wrong, repeated or missing
	// one always is.
	Ordered bool
}

// Run applies the plan until in ends.
func Run(c Client, p Plan, in io.Reader, out io.Writer) error {
	if p.Size < MinSize {
		return fmt.Errorf("a body of %d bytes cannot be checked: the least is %d", p.Size, MinSize)
	}
	rec := newRecorder(p.Streams)
	filler := newFiller(p.Size)
	drivers := make([]*driver, p.Streams)
	for i := range drivers {
		s, err := c.Open()
		if err != nil {
			return fmt.Errorf("open stream %d: %w", i, err)
		}
		if p.Pack > 1 {
			s = &packer{Stream: s, size: p.Size, pack: p.Pack}
		}
		drivers[i] = newDriver(s, p, rec, audit{stream: i, filler: filler, ordered: c.Ordered})
	}

	// The first verdict stands, and the process ends with it.
	verdict := make(chan error, 1)
	end := func(err error) {
		select {
		case verdict <- err:
		default:
		}
	}
	stop := make(chan struct{})
	var senders sync.WaitGroup
	for _, d := range drivers {
		senders.Go(func() { d.run(stop, end) })
	}
	go func() {
		if err := answerMarks(rec, in, out); err != nil {
			end(err)
		}
		close(stop)
		stopped := make(chan struct{})
		go func() { senders.Wait(); close(stopped) }()
		end(drain(drivers, stopped))
	}()
	return <-verdict
}

func answerMarks(rec *recorder, in io.Reader, out io.Writer) error {
	lines, enc := bufio.NewScanner(in), json.NewEncoder(out)
	for lines.Scan() {
		iv, err := rec.mark()
		if err != nil {
			return err
		}
		if err := enc.Encode(iv); err != nil {
			return err
		}
	}
	return lines.Err()
}

func drain(drivers []*driver, stopped <-chan struct{}) error {
	var before uint64
	for progress := time.Now(); ; time.Sleep(time.Millisecond) {
		final := closed(stopped)
		var sent, replied uint64
		for _, d := range drivers {
			replied += d.replied.Load()
			sent += d.sent.Load()
		}
		switch {
		case final && sent == replied:
			return nil
		case replied != before:
			before, progress = replied, time.Now()
		case time.Since(progress) > drainTimeout:
			return fmt.Errorf("%d of %d requests got no reply", sent-replied, sent)
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Calls makes a stream of a call-and-wait function, for a plan with a window of 1.
func Calls(call func(body, buf []byte) ([]byte, error)) Stream { return &calls{call: call} }

type calls struct {
	call  func(body, buf []byte) ([]byte, error)
	reply [1][]byte
}

func (c *calls) Send(bodies [][]byte) (err error) {
	c.reply[0], err = c.call(bodies[0], c.reply[0])
	return err
}

func (c *calls) Recv() ([][]byte, error) { return c.reply[:], nil }
