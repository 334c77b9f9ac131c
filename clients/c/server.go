//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"unsafe"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/upstream"
)

// mostStreamIDs bounds the streams whose ids a server keeps as text.
const mostStreamIDs = 4096

type server struct {
	common
	inbox   *upstream.Inbox
	notices *notices // It is nil unless they were asked for.
	stop    context.CancelFunc
	stopped chan struct{} // It is closed once err is set.
	err     error

	mu         sync.Mutex
	lastID     C.uint64_t
	unanswered map[C.uint64_t]delivery
	streamIDs  map[upstream.Stream]string // It saves making the text for each request.
}

type delivery struct {
	stream    upstream.Stream
	responder upstream.Responder
}

var (
	takenScratch    scratch[upstream.Taken]
	deliveryScratch scratch[delivery]
)

func findServer(id handle) (*server, error) { return find[*server](id, "server") }

//export goListen
func goListen(options *C.understudy_listen_options, out *handle) status {
	o := orZero(options)
	s := &server{stopped: make(chan struct{}), unanswered: map[C.uint64_t]delivery{}, streamIDs: map[upstream.Stream]string{}}
	s.inbox = upstream.NewInbox(upstream.InboxOptions{Pipelined: bool(o.pipelined), Ready: s.notify})
	serving := make(chan struct{})
	markServing := sync.OnceFunc(func() { close(serving) })
	opts := upstream.Options{Handler: s.inbox.Handler(), State: C.GoString(o.state), Ready: markServing, Logger: logger(o.log)}
	if o.notices {
		// Run is not ready until the first notices are dealt with, and for that the caller needs the handle.
		s.notices = newNotices(&opts, func() {
			markServing()
			s.notify()
		})
	}
	var life context.Context
	life, s.stop = context.WithCancel(context.Background())
	path := configPath(o.config)
	return report(open(s, o.background, 0, out, func(context.Context) error {
		go s.run(life, path, opts)
		select {
		case <-serving:
			return nil
		case <-s.stopped:
			return s.err
		}
	}))
}

func (s *server) run(ctx context.Context, path string, opts upstream.Options) {
	cfg, err := config.Load(path)
	if err == nil {
		err = upstream.Run(ctx, cfg, opts)
	}
	s.err = err
	s.notices.end()
	close(s.stopped)
	s.notify()
}

//export goStop
func goStop(id handle) status {
	s, err := findServer(id)
	if err == nil {
		s.stop()
	}
	return report(err)
}

func (s *server) close(id handle) error {
	return s.release(id, func() error {
		s.stop()
		s.notices.discard()
		<-s.stopped
		if !s.opening.stop() {
			return nil // understudy_wait has told of that.
		}
		return s.err
	})
}

//export goTake
func goTake(id handle, deliveries *C.understudy_delivery, capacity C.size_t, count *C.size_t, buffer *C.understudy_buffer, timeoutMS C.int) status {
	to, errRoom := room(deliveries, capacity, count)
	s, err := findServer(id)
	err = cmp.Or(err, errRoom, checkBuffer(buffer))
	if err != nil {
		return report(err)
	}
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	space := takenScratch.get(len(to))
	n, err := s.inbox.Take(ctx, *space)
	defer takenScratch.put(space, n)
	if err != nil {
		return reportWait(ctx, err)
	}
	s.deliver((*space)[:n], to, buffer)
	*count = C.size_t(n)
	return C.UNDERSTUDY_OK
}

func (s *server) deliver(taken []upstream.Taken, to []C.understudy_delivery, buffer *C.understudy_buffer) {
	const textsEach = 6
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for i := range taken {
		t := &taken[i]
		size += len(t.Body) + len(t.Key) + len(t.Head) + len(s.streamID(t.Stream)) + len(t.Terminal) + len(t.Scope)
	}
	reset(buffer, textsEach*len(taken), size)
	for i := range taken {
		t, d := &taken[i], &to[i]
		s.lastID++
		s.unanswered[s.lastID] = delivery{t.Stream, t.Responder}
		d.id, d.seq, d.once, d.redelivered = s.lastID, C.uint64_t(t.Seq), C.bool(t.Once), C.bool(t.Redelivered)
		d.size = put(buffer, &d.body, t.Body)
		d.key_size = put(buffer, &d.key, t.Key)
		d.head_size = put(buffer, &d.head, []byte(t.Head))
		put(buffer, &d.stream, s.streamID(t.Stream))
		put(buffer, &d.terminal, t.Terminal)
		put(buffer, &d.scope, t.Scope)
		d.deadline_ns = 0
		if !t.Deadline.IsZero() {
			d.deadline_ns = C.int64_t(t.Deadline.UnixNano())
		}
	}
}

func (s *server) streamID(stream upstream.Stream) string {
	id, ok := s.streamIDs[stream]
	if !ok {
		if len(s.streamIDs) >= mostStreamIDs {
			clear(s.streamIDs)
		}
		id = stream.ID()
		s.streamIDs[stream] = id
	}
	return id
}

//export goRespond
func goRespond(id handle, from *C.understudy_answer, count C.size_t) status {
	s, err := findServer(id)
	switch {
	case err != nil:
		return report(err)
	case from == nil && count > 0:
		return report(errNull)
	case count > mostAtOnce:
		return report(misuse(fmt.Sprintf("%d answers at once; the limit is %d", count, mostAtOnce)))
	}
	answers := unsafe.Slice(from, count)
	space := deliveryScratch.get(len(answers))
	defer deliveryScratch.put(space, len(answers))
	if err := s.settle(answers, *space); err != nil {
		return report(err)
	}
	s.inbox.Together(func() {
		for i, a := range answers {
			r, body := (*space)[i].responder, unsafe.Slice((*byte)(a.body), a.size)
			switch a.kind {
			case C.UNDERSTUDY_RESULT_REPLIED:
				r.Reply(body)
			case C.UNDERSTUDY_RESULT_REJECTED:
				r.Reject(string(body))
			default:
				r.Unknown(string(body))
			}
		}
	})
	return C.UNDERSTUDY_OK
}

// settle moves the answers' deliveries from unanswered into found: all of them, or none.
func (s *server) settle(answers []C.understudy_answer, found []delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, a := range answers {
		d, err := s.lookUp(a.id)
		if err == nil {
			_, err = view(a.body, a.size)
		}
		if err == nil && a.kind > C.UNDERSTUDY_RESULT_UNKNOWN {
			err = misuse("an answer's kind must be REPLIED, REJECTED or UNKNOWN")
		}
		if err != nil {
			for j := range i {
				s.unanswered[answers[j].id] = found[j]
			}
			return err
		}
		found[i] = d
		delete(s.unanswered, a.id)
	}
	return nil
}

func (s *server) lookUp(id C.uint64_t) (delivery, error) {
	d, ok := s.unanswered[id]
	if !ok {
		return d, misuse(fmt.Sprintf("delivery %d has been answered, or was never taken", id))
	}
	return d, nil
}
