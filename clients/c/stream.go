//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/understudy-ha/understudy/terminal"
)

var errReceiving = misuse("another thread is receiving from the stream")

type stream struct {
	common
	stream   *terminal.Stream
	progress terminal.Progress

	receiving sync.Mutex
	results   []terminal.Result

	mu        sync.Mutex
	finishing *task
}

var requestScratch scratch[terminal.Request]

func findStream(id handle) (*stream, error) { return find[*stream](id, "stream") }

//export goOpen
func goOpen(id handle, options *C.understudy_stream_options, out *handle) status {
	c, err := findClient(id)
	if err != nil {
		return report(err)
	}
	o := orZero(options)
	named, name, handOver := o.name != nil, C.GoString(o.name), bool(o.hand_over)
	if named && handOver {
		return report(misuse("a stream may have a name or hand over, but not both"))
	}
	s := &stream{common: common{parent: id}, progress: terminal.Progress{Next: 1}}
	return report(open(s, o.background, millis(o.timeout_ms), out, func(ctx context.Context) (err error) {
		switch {
		case named:
			s.stream, s.progress, err = c.client.Resume(ctx, name)
		case handOver:
			s.stream, err = c.client.HandOver(ctx)
		default:
			s.stream, err = c.client.Open(ctx)
		}
		return err
	}))
}

func (s *stream) close(id handle) error {
	return s.release(id, func() error {
		if s.opening.stop() {
			s.stream.Abort()
		}
		return nil
	})
}

func (s *stream) watch(_ handle, p *poller) error {
	s.poller.Store(p)
	go func() {
		<-s.opening.done
		if s.opening.err == nil {
			s.stream.Watch(s.notify)
			s.notify() // Results may have come meanwhile.
		}
	}()
	return nil
}

//export goGetProgress
func goGetProgress(id handle, progress *C.understudy_progress) status {
	s, err := findStream(id)
	err = cmp.Or(err, needed(progress))
	if err != nil {
		return report(err)
	}
	setText(progress.id[:], s.stream.ID())
	setText(progress.last_key[:], s.progress.LastKey)
	progress.next, progress.unread = C.uint64_t(s.progress.Next), C.uint64_t(s.progress.Unread)
	progress.notes = C.size_t(len(s.stream.Notes()))
	return C.UNDERSTUDY_OK
}

//export goGetNote
func goGetNote(id handle, index C.size_t, note *C.understudy_buffer) status {
	s, err := findStream(id)
	err = cmp.Or(err, checkBuffer(note))
	if err != nil {
		return report(err)
	}
	notes := s.stream.Notes()
	if index >= C.size_t(len(notes)) {
		return report(misuse(fmt.Sprintf("there is no note %d: the stream has %d", index, len(notes))))
	}
	set(note, notes[index])
	return C.UNDERSTUDY_OK
}

//export goSend
func goSend(id handle, from *C.understudy_request, count C.size_t, first *C.uint64_t, timeoutMS C.int) status {
	s, err := findStream(id)
	switch {
	case err != nil:
		return report(err)
	case from == nil && count > 0:
		return report(errNull)
	case count > mostAtOnce:
		return report(fmt.Errorf("%w: %w: %d requests at once; no window holds over %d", terminal.ErrNotSent, terminal.ErrTooLarge, count, mostAtOnce))
	}
	space := requestScratch.get(int(count))
	defer requestScratch.put(space, int(count))
	requests, theirs := *space, unsafe.Slice(from, count)
	for i := range requests {
		if err := viewRequest(&theirs[i], &requests[i]); err != nil {
			return report(err)
		}
	}
	var number uint64
	var result status
	if timeoutMS == 0 {
		number, result = s.trySend(requests)
	} else {
		number, result = s.send(requests, timeoutMS)
	}
	if first != nil {
		*first = C.uint64_t(number)
	}
	return result
}

func (s *stream) trySend(requests []terminal.Request) (uint64, status) {
	first, sent, err := s.stream.TrySend(requests...)
	if !sent && err == nil {
		return 0, C.UNDERSTUDY_AGAIN
	}
	return first, report(err)
}

func (s *stream) send(requests []terminal.Request, timeoutMS C.int) (uint64, status) {
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	first, err := s.stream.SendRequests(ctx, requests...)
	return first, reportWait(ctx, err)
}

//export goRecv
func goRecv(id handle, results *C.understudy_result, capacity C.size_t, count *C.size_t, buffer *C.understudy_buffer, timeoutMS C.int) status {
	to, errRoom := room(results, capacity, count)
	s, err := claimStream(id, cmp.Or(errRoom, checkBuffer(buffer)))
	if err != nil {
		return report(err)
	}
	defer s.receiving.Unlock()
	if len(s.results) < len(to) {
		s.results = make([]terminal.Result, len(to))
	}
	ctx := startTimeout(timeoutMS)
	defer endTimeout(ctx)
	n, err := s.stream.Recv(ctx, s.results[:len(to)])
	if err != nil {
		return reportWait(ctx, err)
	}
	size := 0
	for i := range n {
		size += len(s.results[i].Body)
	}
	reset(buffer, n, size)
	for i := range n {
		r, out := &s.results[i], &to[i]
		out.kind, out.cause, out.seq = C.understudy_kind(r.Kind), C.understudy_cause(r.Cause), C.uint64_t(r.Seq)
		out.size = put(buffer, &out.body, r.Body)
	}
	*count = C.size_t(n)
	return C.UNDERSTUDY_OK
}

// claimStream returns a stream with its lock for receiving, unless the other arguments have an error.
func claimStream(id handle, errArguments error) (*stream, error) {
	s, err := findStream(id)
	err = cmp.Or(err, errArguments)
	if err == nil && !s.receiving.TryLock() {
		err = errReceiving
	}
	return s, err
}

//export goAck
func goAck(id handle) status {
	s, err := claimStream(id, nil)
	if err != nil {
		return report(err)
	}
	defer s.receiving.Unlock()
	s.stream.Acknowledge()
	return C.UNDERSTUDY_OK
}

//export goFinish
func goFinish(id handle, data unsafe.Pointer, size C.size_t, timeoutMS C.int) status {
	note, errNote := view(data, size)
	s, err := findStream(id)
	err = cmp.Or(err, errNote)
	if err != nil {
		return report(err)
	}
	t, err := s.finish(note)
	if err != nil {
		return report(err)
	}
	return report(t.wait(timeoutMS))
}

// finish returns the task that frees the name. A repeat joins the last one, which may have
// done so, unless the caller has been told that it sent nothing.
func (s *stream) finish(note []byte) (*task, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.finishing; t != nil && (!t.told.Load() || !errors.Is(t.err, terminal.ErrNotSent)) {
		return t, nil
	}
	if !s.receiving.TryLock() {
		return nil, errReceiving
	}
	note = bytes.Clone(note)
	s.finishing = s.start(0, func(ctx context.Context) error {
		defer s.receiving.Unlock()
		return s.stream.Finish(ctx, note)
	})
	return s.finishing, nil
}
