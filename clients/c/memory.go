//go:build linux && cgo

package main

// #include <stdlib.h>
// #include "understudy.h"
import "C"

import (
	"fmt"
	"math"
	"sync"
	"time"
	"unsafe"

	"github.com/understudy-ha/understudy/terminal"
)

// mostAtOnce bounds the items of one batch, and so the scratch space that is kept for them.
const mostAtOnce = terminal.MaxWindow

// view returns the caller's bytes without copying them.
func view(data unsafe.Pointer, size C.size_t) ([]byte, error) {
	switch {
	case data == nil && size > 0:
		return nil, errNull
	case size > math.MaxInt32:
		return nil, misuse(fmt.Sprintf("a size of %d bytes cannot be right", size))
	}
	return unsafe.Slice((*byte)(data), size), nil
}

// viewText returns the caller's string without copying it. NULL is empty.
func viewText(text *C.char) string {
	size := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), size)) != 0 {
		size++
	}
	return unsafe.String((*byte)(unsafe.Pointer(text)), size)
}

// configPath reads the environment through C, since Go's copy dates from when the library was loaded.
func configPath(path *C.char) string {
	if viewText(path) == "" {
		path = C.getenv((*C.char)(unsafe.Pointer(unsafe.StringData("UNDERSTUDY_CONFIG\x00"))))
	}
	return C.GoString(path)
}

// room checks the arguments of a function that fills an array, and returns that array.
func room[T any](items *T, capacity C.size_t, count *C.size_t) ([]T, error) {
	if items == nil || count == nil {
		return nil, errNull
	}
	*count = 0
	if capacity == 0 {
		return nil, errNoRoom
	}
	return unsafe.Slice(items, min(capacity, mostAtOnce)), nil
}

func needed[T any](pointer *T) error {
	if pointer == nil {
		return errNull
	}
	return nil
}

// orZero returns the options, where NULL stands for all zeros.
func orZero[T any](options *T) (zero T) {
	if options == nil {
		return zero
	}
	return *options
}

// setText fills an array of characters with as much of the text as fits.
func setText(to []C.char, text string) {
	n := copy(unsafe.Slice((*byte)(unsafe.Pointer(&to[0])), len(to)-1), text)
	to[n] = 0
}

// point stores a pointer in C's memory. It goes as an integer, since the garbage collector
// would otherwise look at what was there before, which may be anything.
func point(field **C.char, to *C.char) {
	*(*uintptr)(unsafe.Pointer(field)) = uintptr(unsafe.Pointer(to))
}

func checkBuffer(b *C.understudy_buffer) error {
	switch {
	case b == nil:
		return errNull
	case b.size > b.capacity || (b.data == nil) != (b.capacity == 0):
		return misuse("a buffer must start as all zeros")
	}
	return nil
}

// reset empties a buffer, and makes room for so many items of so many bytes in all.
func reset(b *C.understudy_buffer, items, bytes int) {
	b.size = 0
	need := C.size_t(items + bytes) // Each item has its NUL.
	if need > b.capacity {
		C.free(unsafe.Pointer(b.data))
		b.capacity = max(need, 2*b.capacity, 256)
		point(&b.data, (*C.char)(C.malloc(b.capacity)))
	}
}

// put adds an item, for which reset has made room, and points the field at it.
func put[T string | []byte](b *C.understudy_buffer, field **C.char, item T) C.size_t {
	free := unsafe.Slice((*byte)(unsafe.Pointer(b.data)), b.capacity)[b.size:]
	free[copy(free, item)] = 0
	point(field, (*C.char)(unsafe.Pointer(&free[0])))
	b.size += C.size_t(len(item) + 1)
	return C.size_t(len(item))
}

// set makes an item the buffer's whole content.
func set[T string | []byte](b *C.understudy_buffer, item T) {
	reset(b, 1, len(item))
	var start *C.char
	b.size = put(b, &start, item)
}

// spare returns the buffer's memory for Go to append to, short of the last byte. So what
// fits there is still in place when it goes to set.
func spare(b *C.understudy_buffer) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(b.data)), max(b.capacity, 1)-1)[:0]
}

// viewRequest returns a request that points into the caller's memory.
func viewRequest(from *C.understudy_request, to *terminal.Request) (err error) {
	if from == nil {
		return errNull
	}
	to.Key, to.Once, to.Fingerprint = viewText(from.key), bool(from.once), uint64(from.fingerprint)
	if from.deadline_ns != 0 {
		to.Deadline = time.Unix(0, int64(from.deadline_ns))
	}
	to.Body, err = view(from.body, from.size)
	return err
}

// A scratch lends slices of zero values to calls that several threads may make at once.
type scratch[T any] struct{ pool sync.Pool }

func (s *scratch[T]) get(n int) *[]T {
	items, ok := s.pool.Get().(*[]T)
	if !ok || cap(*items) < n {
		items = new(make([]T, n, 2*n))
	}
	*items = (*items)[:n]
	return items
}

// put takes back a slice of which the first so many were used.
func (s *scratch[T]) put(items *[]T, used int) {
	clear((*items)[:used])
	s.pool.Put(items)
}
