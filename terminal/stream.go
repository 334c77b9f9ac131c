package terminal

import (
	"context"
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine/sender"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A Stream is an ordered sequence of requests. They run in the order sent, and
// their outcomes come back in that order. Any goroutine may send, while one
// other receives.
type Stream struct {
	client   *Client
	handOver bool
	// Each is notified when its side may be able to go on.
	readable, writable loop.Cond

	// The loop's lock guards these.
	state     *sender.Stream
	lent      bool   // The caller may hold bodies from Recv.
	watcher   func() // It is nil unless Watch has set it.
	wantsRoom bool   // TrySend has found the window full.
}

// Open starts a stream. It waits for the upstream's answer, through a failover
// if need be, until ctx ends.
func (c *Client) Open(ctx context.Context) (*Stream, error) {
	// Only an unused stream will do, so that the numbers start at 1.
	c.loop.Lock()
	idle := c.idleCaller(func(k *caller) bool { return !k.used })
	c.loop.Unlock()
	if idle != nil {
		return idle.Stream, nil
	}
	return c.open(ctx, "", false)
}

// HandOver starts a stream whose requests outlive this program. Each ends as
// [Accepted] once a majority of a quorum holds it, whether or not the upstream is
// there. The quorum then delivers it, in order, and discards the reply. If the
// handler rejects it or fails, the quorum keeps it as a dead letter for an operator.
//
// If a node rejects a request, it rejects all later ones of the stream too. On a
// pair, which holds nothing for anyone, the error matches [errors.ErrUnsupported].
func (c *Client) HandOver(ctx context.Context) (*Stream, error) {
	if !c.loop.Env.Config.IsQuorum() {
		return nil, fmt.Errorf("%w: only a quorum takes requests over, and this cluster is a pair", errors.ErrUnsupported)
	}
	return c.open(ctx, "", true)
}

// startOpen runs with the lock, and returns a stream that is still opening.
func (c *Client) startOpen(name string, handOver bool) (*Stream, error) {
	s := &Stream{client: c, handOver: handOver, readable: *c.loop.NewCond(c.mayLend), writable: *c.loop.NewCond(nil)}
	if c.closed {
		return nil, ErrClosed
	}
	if handOver {
		s.state = c.machine.HandOver(mono.Now(), c.window, s.wake)
	} else {
		s.state = c.machine.Resume(mono.Now(), name, c.window, s.wake)
	}
	c.streams[s] = struct{}{}
	c.loop.Kick()
	return s, nil
}

func (c *Client) open(ctx context.Context, name string, handOver bool) (*Stream, error) {
	c.loop.Lock()
	defer c.loop.Unlock()
	s, err := c.startOpen(name, handOver)
	if err != nil {
		return nil, err
	}
	for s.state.State() < sender.Open {
		if err := s.readable.Wait(ctx); err != nil {
			s.close()
			c.loop.Unlock()
			defer c.loop.Lock()
			if missing := c.Reachable(); missing != nil {
				err = fmt.Errorf("%w (%w)", missing, err)
			}
			return nil, err
		}
	}
	if err := s.failure(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// ID returns the stream's id, as the upstream sees it too.
func (s *Stream) ID() string { return s.state.ID().String() }

// Send sends bodies as consecutive requests, and returns the number of the
// first. It copies them, and waits until the window has room for all.
//
// After a nil error each will have an outcome for [Stream.Recv]. Any error
// matches [ErrNotSent]: none was sent. Room comes only from receiving, so a
// program that sends more than a window must receive at the same time.
func (s *Stream) Send(ctx context.Context, bodies ...[]byte) (first uint64, err error) {
	return s.send(ctx, &batch{bodies: bodies})
}

// SendRequests is [Stream.Send] for requests with options.
func (s *Stream) SendRequests(ctx context.Context, requests ...Request) (first uint64, err error) {
	return s.send(ctx, &batch{requests: requests})
}

func (s *Stream) send(ctx context.Context, b *batch) (first uint64, err error) {
	c := s.client
	bytes, err := b.measure(c.window)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	c.loop.Lock()
	first, alone, err := s.enqueue(ctx, b, bytes)
	c.loop.Unlock()
	switch {
	case errors.Is(err, errWindowFull):
		return 0, err
	case err != nil:
		return 0, fmt.Errorf("%w: %w", ErrNotSent, err)
	case alone:
		c.loop.Flush()
	default:
		c.loop.Kick()
	}
	return first, nil
}

// enqueue runs with the lock. It waits for room, and numbers the batch's requests.
//
// If they are alone, the caller should send them at once with Flush. Behind others they are
// left to the loop with Kick, since by the time it runs it has more to fill a datagram with.
func (s *Stream) enqueue(ctx context.Context, b *batch, bytes int) (first uint64, alone bool, err error) {
	err = ctx.Err()
	for err == nil {
		err = s.failure()
		if err != nil || s.state.Fits(b.count(), bytes) {
			break
		}
		if b.hurried {
			s.wantsRoom = true
			return 0, false, errWindowFull
		}
		err = s.writable.Wait(ctx)
	}
	s.writable.Notify() // Another sender may fit too.
	if err != nil {
		return 0, false, err
	}
	m := s.client.machine
	first, alone = uint64(s.state.NextSeq()), m.Idle()
	b.sendOn(m, s.state)
	return first, alone, nil
}

// Recv waits for the next results, fills results with as many as have come, and
// returns how many. That frees their room in the window. Their bodies are borrowed
// until the next Recv, which also acknowledges them.
//
// If the upstream forgets the stream, each request still in flight comes as
// [Unknown], and then the error matches [ErrStreamLost]. If ctx ends, nothing is
// lost, and Recv may be called again.
func (s *Stream) Recv(ctx context.Context, results []Result) (int, error) {
	if len(results) == 0 {
		return 0, errors.New("terminal: Recv needs room for a result")
	}
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	return s.receive(ctx, results)
}

// receive is Recv for a caller that holds the lock.
func (s *Stream) receive(ctx context.Context, results []Result) (int, error) {
	if s.lent {
		s.acknowledge(mono.Now())
	}
	for {
		if n := s.read(results); n > 0 {
			s.offerRoom()
			return n, nil
		}
		err := s.failure()
		if err == nil {
			err = s.readable.Wait(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
}

func (s *Stream) read(results []Result) int {
	if s.state.State() == sender.Closed {
		return 0
	}
	for i := range results {
		kind, seq, body, ok := s.state.Read()
		if !ok {
			return i
		}
		r := &results[i]
		r.Kind, r.Cause, r.Seq, r.Body = Kind(kind), CauseUnstated, uint64(seq), body
		s.lent = true
		switch {
		case kind == wire.Rejected:
			r.Cause = Cause(s.state.Cause())
		case kind == wire.Replied && s.handOver:
			r.Kind = Accepted
		}
	}
	return len(results)
}

func (s *Stream) acknowledge(now mono.Time) {
	s.lent = false
	s.client.loop.WakeAt(s.state.Acknowledge(now))
}

// Acknowledge acknowledges what has been received, without waiting for the next
// Recv. The bodies from the last one must no longer be used.
func (s *Stream) Acknowledge() {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	s.acknowledge(mono.Now())
}

// Abort is [Stream.Close] for a program that has not dealt with the results of its
// last Recv. They stay unacknowledged, so the next holder of the stream's name gets them.
func (s *Stream) Abort() {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	s.end(s.state.Abort)
}

// Close acknowledges what has been received and ends the stream. Requests in
// flight may or may not run. Bodies from the last Recv stay valid.
func (s *Stream) Close() error {
	s.client.loop.Lock()
	defer s.client.loop.Unlock()
	s.close()
	return nil
}

func (s *Stream) close() { s.end(s.state.Close) }

func (s *Stream) end(how func(mono.Time)) {
	if s.state.State() == sender.Closed {
		return
	}
	how(mono.Now())
	s.wake()
	s.watch(nil)
	delete(s.client.streams, s)
	s.client.loop.Kick()
}

// failure returns why the stream cannot go on, or nil.
func (s *Stream) failure() error {
	switch state, why := s.state.State(), s.state.Refusal(); {
	case state == sender.Closed:
		return ErrClosed
	case state != sender.Refused:
		return nil
	case why.OfClaim:
		return &RejectedError{Cause: Cause(why.Cause), Reason: why.Reason}
	case why.Code == wire.RefusedStreams || why.Code == wire.RefusedBytes:
		return fmt.Errorf("%w: %s", ErrBusy, why.Reason)
	default:
		return fmt.Errorf("%w: %s", ErrStreamLost, why.Reason)
	}
}

func (s *Stream) wake() {
	s.readable.Notify()
	if s.state.State() != sender.Open {
		s.writable.Notify()
	}
	if s.watcher != nil {
		s.watcher()
	}
}
