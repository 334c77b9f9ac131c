// Package workers runs handlers for an upstream machine, on goroutines of their
// own, so that a slow one never keeps the network loop from answering probes.
package workers

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/driver/panics"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// burst is how many deliveries a worker makes before it sends their answers.
	burst = 480
	// answerDelay bounds how long an answer waits for the rest of its burst.
	answerDelay = time.Millisecond
	// grace is how long a stop waits for answers before it cancels the handlers.
	grace = 3 * time.Second
)

// A Handle is one worker's way to the user's handler.
type Handle func(ctx context.Context, d *receiver.Delivery)

// A Handler is a user's handler, and how it may be called.
type Handler struct {
	workers    int
	oneAtATime bool
	worker     func(*Server) Handle
	check      func(context.Context) error // It may be nil.
	inbox      *Inbox                      // If it is set, there are no workers.
}

// NewHandler returns a handler whose workers each call what worker returns. With
// oneAtATime, a stream's next request waits for the answer to the last.
func NewHandler(workers int, oneAtATime bool, worker func(*Server) Handle) Handler {
	return Handler{workers: workers, oneAtATime: oneAtATime, worker: worker}
}

// Valid reports whether h came from NewHandler or an Inbox.
func (h Handler) Valid() bool { return h.worker != nil || h.inbox != nil }

// Unheard says that the OnEnd under way, and each later one, reaches nobody. A restart then
// repeats those of named streams, as it does after a crash. The handler must be an inbox's.
func (h Handler) Unheard() { h.inbox.unheard.Store(true) }

// OneAtATime is the value for receiver.Options.
func (h Handler) OneAtATime() bool { return h.oneAtATime }

// A Loop is what drives the machine.
type Loop interface {
	sync.Locker
	Kick()
	Flush()
	NewCond(idle func() bool) *loop.Cond
}

// Options are the user's side of a server.
type Options struct {
	Handler Handler
	Flush   func()
	OnEnd   func(*Server, *receiver.Stream)
	// Abrupt makes a stop cancel the handlers without waiting for their answers.
	Abrupt bool
	Logger zerolog.Logger
}

// A Server is an upstream machine and its workers. It is itself a machine.Machine.
type Server struct {
	opts Options
	loop Loop

	// The loop's lock guards these.
	machine  *receiver.Machine
	work     *loop.Cond // There may be a delivery.
	ended    sync.Cond  // A stream may have ended.
	awake    int        // It counts the workers that are not waiting for work.
	syncs    container.FIFO[syncWaiter]
	taking   receiver.Delivery // An inbox reuses it.
	verdict  wire.Verdict      // It is the last that the log has been told of.
	due      mono.Time         // Advance will be called again by then.
	running  bool              // Run has begun.
	stopping bool
	stopped  bool // Nothing more is sent or stored.

	panics  *panics.Reporter
	journal *disk.Journal // It is nil without one.
}

// New returns a server for m, which l drives.
func New(l Loop, m *receiver.Machine, opts Options) *Server {
	s := &Server{opts: opts, loop: l, machine: m, awake: opts.Handler.workers}
	// Where there are several workers, others may be at work while one waits.
	s.work = l.NewCond(func() bool { return opts.Handler.workers <= 1 })
	s.ended.L = l
	s.panics = panics.NewReporter(opts.Logger)
	if opts.Handler.check != nil {
		m.SetFault(unchecked)
	}
	opts.Handler.inbox.attach(s)
	return s
}

// Receive implements machine.Machine.
func (s *Server) Receive(now mono.Time, d *wire.Datagram) { s.machine.Receive(now, d) }

// Advance implements machine.Machine.
func (s *Server) Advance(now mono.Time) mono.Time {
	next := s.advance(now)
	s.logVerdict()
	if s.machine.Ended.Len() > 0 {
		s.ended.Signal()
	}
	ready := s.machine.Ready() && !s.stopping
	if ready {
		s.offerWork()
	}
	if ready || s.awake > 0 {
		next = min(next, now.Add(answerDelay))
	}
	s.due = next
	return next
}

// offerWork wakes a worker, or whoever takes from the inbox.
func (s *Server) offerWork() {
	s.work.Notify()
	if in := s.opts.Handler.inbox; in != nil && in.ready != nil {
		in.ready()
	}
}

// Run delivers until ctx ends or the journal fails. It gives the deliveries
// under way a little time to be answered, and returns once no handler is running.
func (s *Server) Run(ctx context.Context) {
	handlers, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.loop.Lock()
	s.running = true
	s.offerWork()
	s.loop.Unlock()
	var wg sync.WaitGroup
	for range s.opts.Handler.workers {
		wg.Go(func() { s.deliver(handlers, s.opts.Handler.worker(s)) })
	}
	wg.Go(s.awaitEnds)
	wg.Go(func() { s.runChecks(handlers) })
	select {
	case <-ctx.Done():
	case <-s.journal.Failed():
	}
	s.loop.Lock()
	s.stopping = true
	s.offerWork()
	s.ended.Broadcast()
	s.loop.Unlock()
	if !s.opts.Abrupt && !host.Killed(ctx) {
		s.awaitAnswers()
	}
	cancel()
	wg.Wait()
	s.loop.Flush()
}

func (s *Server) awaitAnswers() {
	for deadline := time.Now().Add(grace); time.Now().Before(deadline); {
		s.loop.Lock()
		settled := s.machine.Settled()
		s.loop.Unlock()
		if settled {
			return
		}
		select {
		case <-s.journal.Failed():
			return
		case <-time.After(time.Millisecond):
		}
	}
}

func (s *Server) deliver(ctx context.Context, handle Handle) {
	var d receiver.Delivery
	for {
		n := 0
		for ; n < burst && s.next(&d); n++ {
			s.call(ctx, handle, &d)
		}
		if n > 0 && s.opts.Flush != nil {
			s.opts.Flush()
		}
		if !s.rest(n == burst) {
			return
		}
	}
}

func (s *Server) next(d *receiver.Delivery) bool {
	s.loop.Lock()
	defer s.loop.Unlock()
	return s.start(d)
}

// start is next for a caller that holds the lock.
func (s *Server) start(d *receiver.Delivery) bool {
	for !s.stopping && s.machine.Next(d) {
		if d.Deadline != 0 && s.late(d) {
			continue
		}
		if s.awake < s.opts.Handler.workers && s.machine.Ready() {
			s.work.Notify() // This call may be slow.
		}
		return true
	}
	return false
}

// rest sends the answers so far and waits for more work. It returns false on a stop.
func (s *Server) rest(more bool) bool {
	if more {
		s.loop.Flush()
		return true
	}
	s.loop.Lock()
	s.awake--
	alone := s.awake == 0
	s.loop.Unlock()
	if alone {
		s.loop.Flush()
	} else {
		s.loop.Kick() // Others may be about to answer too.
	}

	s.loop.Lock()
	defer s.loop.Unlock()
	for !s.stopping && !s.machine.Ready() {
		_ = s.work.Wait(context.Background()) // It fails only when its context ends.
	}
	if s.stopping {
		s.work.Notify() // Each worker that stops wakes the next.
		return false
	}
	s.awake++
	return true
}

func (s *Server) call(ctx context.Context, handle Handle, d *receiver.Delivery) {
	defer func() {
		if p := recover(); p != nil {
			s.panics.Event(p).Stringer("stream", d.Stream.ID()).Uint64("seq", uint64(d.Seq)).Msg("the handler panicked")
			s.Answer(d.Stream, d.Seq, wire.Unknown, []byte("the handler panicked"))
		}
	}()
	handle(ctx, d)
}

// Answer settles a delivery, from any goroutine.
func (s *Server) Answer(stream *receiver.Stream, seq wire.Seq, kind wire.AnswerKind, body []byte) {
	s.loop.Lock()
	s.machine.Answer(stream, seq, kind, body)
	s.sendSoon()
	s.loop.Unlock()
}

// sendSoon leaves the sending to a worker if one is awake, and so about to flush.
func (s *Server) sendSoon() {
	if s.awake == 0 {
		s.loop.Kick()
	}
}

// awaitEnds reports the streams that end, until the server is stopping.
func (s *Server) awaitEnds() {
	s.loop.Lock()
	defer s.loop.Unlock()
	s.reportEnds()
	for !s.stopping {
		s.ended.Wait()
		s.reportEnds()
	}
}

// ReportEnds calls OnEnd for the streams that have ended. Run does that too. Call it
// before Run for the ends that a restart brings, and once more when the loop has stopped.
func (s *Server) ReportEnds() {
	s.loop.Lock()
	defer s.loop.Unlock()
	s.reportEnds()
}

func (s *Server) reportEnds() {
	for s.machine.Ended.Len() > 0 {
		stream := s.machine.Ended.Pop()
		if s.opts.OnEnd != nil {
			s.loop.Unlock()
			s.opts.OnEnd(s, stream)
			s.loop.Lock()
		}
		if in := s.opts.Handler.inbox; in != nil && in.unheard.Load() {
			continue
		}
		s.machine.Reported(stream)
		if stream.Name() != "" {
			s.loop.Kick() // The journal has news.
		}
	}
}

// late answers a delivery whose deadline has passed. Otherwise it puts the deadline on
// this host's wall clock, which is the one that handlers know.
func (s *Server) late(d *receiver.Delivery) bool {
	wall := time.Now()
	left, late := s.machine.Late(mono.Now(), d)
	d.Deadline, d.Clock = wall.Add(left).UnixNano(), 0
	return late
}
