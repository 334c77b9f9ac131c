//go:build linux && cgo

package main

// #include "understudy.h"
import "C"

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/understudy-ha/understudy/fix"
	fixfeed "github.com/understudy-ha/understudy/fix/feed"
)

const (
	// readAhead is how many entries a feed holds for its caller.
	readAhead = 1024
	// quietReport is how often a quiet feed reports its position, which moves past others' messages.
	quietReport = time.Minute
)

// A feed is read by a goroutine, since a read that timed out would leave its request waiting in the node.
type feed struct {
	common
	reading *task
	entries chan entry // It is closed when the reading fails.
}

type entry struct {
	kind     C.understudy_entry_kind
	position string
	message  []byte
}

var entryScratch scratch[entry]

//export goFeedOpen
func goFeedOpen(id handle, after *C.char, out *handle) status {
	c, err := findClient(id)
	err = cmp.Or(err, needed(out))
	if err != nil {
		return report(err)
	}
	f := &feed{common: common{id: handles.reserve(), parent: id}, entries: make(chan entry, readAhead)}
	reader := fixfeed.NewReader(c.client, fixfeed.Position(C.GoString(after)))
	f.reading = f.start(0, func(ctx context.Context) error {
		defer close(f.entries)
		return f.read(ctx, reader)
	})
	*out = handles.add(f)
	return C.UNDERSTUDY_OK
}

func (f *feed) read(ctx context.Context, reader *fixfeed.Reader) error {
	for ctx.Err() == nil {
		e, ok, err := reader.Poll(ctx)
		switch {
		case ok:
			f.queueEntry(ctx, e)
			continue
		case errors.Is(err, fixfeed.ErrOffline):
			f.queue(ctx, entry{kind: C.UNDERSTUDY_FEED_OFFLINE, position: string(reader.Position())})
		case err != nil:
			return err
		default:
			f.queue(ctx, entry{kind: C.UNDERSTUDY_FEED_CURRENT, position: string(reader.Position())})
		}
		quiet, cancel := context.WithTimeout(ctx, quietReport)
		e, err = reader.Next(quiet)
		cancel()
		if err == nil {
			f.queueEntry(ctx, e)
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return ctx.Err()
}

func (f *feed) queueEntry(ctx context.Context, e fixfeed.Entry) {
	f.queue(ctx, entry{C.understudy_entry_kind(e.Kind), string(e.Position), bytes.Clone(e.Message)})
}

func (f *feed) queue(ctx context.Context, e entry) {
	select {
	case f.entries <- e:
		f.notify()
	case <-ctx.Done():
	}
}

func (f *feed) close(id handle) error {
	return f.release(id, func() error {
		f.reading.stop()
		return nil
	})
}

//export goFeedNext
func goFeedNext(id handle, entries *C.understudy_entry, capacity C.size_t, count *C.size_t, buffer *C.understudy_buffer, timeoutMS C.int) status {
	to, errRoom := room(entries, capacity, count)
	f, err := find[*feed](id, "feed")
	err = cmp.Or(err, errRoom, checkBuffer(buffer))
	if err != nil {
		return report(err)
	}
	space := entryScratch.get(len(to))
	n, size := 0, 0
	for n < len(to) {
		var e entry
		e, err = receive(f.entries, timeoutMS)
		if err != nil {
			break
		}
		(*space)[n] = e
		n, size = n+1, size+len(e.position)+len(e.message)
		timeoutMS = 0 // The rest are those that have come.
	}
	defer entryScratch.put(space, n)
	switch {
	case n == 0 && errors.Is(err, errAgain):
		return report(err)
	case n == 0:
		return report(f.reading.wait(C.UNDERSTUDY_FOREVER))
	}
	reset(buffer, 2*n, size)
	for i, e := range (*space)[:n] {
		to[i].kind = e.kind
		put(buffer, &to[i].position, e.position)
		to[i].size = put(buffer, &to[i].message, e.message)
	}
	*count = C.size_t(n)
	return C.UNDERSTUDY_OK
}

//export goFixGet
func goFixGet(data *C.char, size C.size_t, tag C.int, value **C.char, valueSize *C.size_t) status {
	message, err := view(unsafe.Pointer(data), size)
	err = cmp.Or(err, needed(value), needed(valueSize))
	if err != nil {
		return report(err)
	}
	found := fix.Get(message, fix.Tag(tag))
	point(value, (*C.char)(unsafe.Pointer(unsafe.SliceData(found))))
	*valueSize = C.size_t(len(found))
	return C.UNDERSTUDY_OK
}
