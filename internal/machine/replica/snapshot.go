package replica

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A snapshot is a list of records, in the notation of docs/protocol.md. Each is the length of
// its fields var, a type u8 and those fields. What the service writes follows the last. The
// version is that of the file around it, which package snapfile specifies.
//
//	0 end      nothing
//	1 serving  an entry of the serving end's snapshot, as in package receiver's format.go
//	2 timer    when it is due in Unix nanoseconds var, and its key
//	3 setting  its name bytes, and its value
const (
	recordEnd = iota
	recordServing
	recordTimer
	recordSetting
)

var errRecord = errors.New("it has a record that this release cannot read")

// Snapshot returns a function that writes the replica as it is now. That may be called
// later, on any goroutine. Work must be done.
func (r *Replica) Snapshot() func(io.Writer) error {
	serving, timers, settings := r.Replica.Snapshot(), r.timers.inOrder.Clone(), maps.Clone(r.settings)
	var state io.WriterTo = new(bytes.Buffer)
	failure := r.attempt("Snapshot", func() error {
		if r.opts.Service != nil {
			state = r.opts.Service.Snapshot()
		}
		return nil
	})
	return func(to io.Writer) error {
		w := recordWriter{to: to, err: failure}
		for entry := range serving {
			if !w.write(recordServing, entry) {
				break
			}
		}
		var fields []byte
		timers.Ascend(func(t timer) bool {
			fields = append(wire.AppendUvarint(fields[:0], t.at), t.key...)
			return w.write(recordTimer, fields)
		})
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			w.write(recordSetting, append(wire.AppendBytes(nil, name), settings[name]...))
		}
		if !w.write(recordEnd, nil) {
			return w.err
		}
		return r.attempt("snapshot", func() error {
			_, err := state.WriteTo(to)
			return err
		})
	}
}

// attempt turns a panic of the service's into an error. Any goroutine may call it.
func (r *Replica) attempt(what string, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			r.opts.OnPanic(value)
			err = fmt.Errorf("the service's %s panicked", what)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("the service's %s: %w", what, err)
	}
	return nil
}

// A recordWriter writes nothing after its first error.
type recordWriter struct {
	to   io.Writer
	head []byte
	err  error
}

func (w *recordWriter) write(kind byte, fields []byte) (ok bool) {
	w.head = append(wire.AppendUvarint(w.head[:0], len(fields)), kind)
	for _, part := range [...][]byte{w.head, fields} {
		if w.err == nil {
			_, w.err = w.to.Write(part)
		}
	}
	return w.err == nil
}

// Restore reads a snapshot, which its file has shown to be whole, into a new replica and the service.
func Restore(from *bufio.Reader, opts Options) (*Replica, error) {
	r := New(opts)
	var record bytes.Buffer
	for {
		size, err := binary.ReadUvarint(from)
		if err != nil {
			return nil, err
		}
		record.Reset()
		if _, err := io.CopyN(&record, from, int64(uint32(size))+1); err != nil {
			return nil, err
		}
		if record.Bytes()[0] == recordEnd {
			break
		}
		if err := r.restoreRecord(wire.Read(record.Bytes())); err != nil {
			return nil, err
		}
	}
	if !r.Restored() {
		return nil, errRecord
	}
	if opts.Service == nil {
		return r, nil
	}
	return r, r.attempt("Restore", func() error { return opts.Service.Restore(from) })
}

func (r *Replica) restoreRecord(in wire.Reader) error {
	switch in.Byte() {
	case recordServing:
		return r.Restore(in.Rest())
	case recordTimer:
		r.timers.add(timer{int64(in.Uvarint()), string(in.Rest())})
	case recordSetting:
		name := string(in.Bytes(in.Len()))
		r.settings[name] = string(in.Rest())
	default:
		in.Fail()
	}
	if !in.OK() {
		return errRecord
	}
	return nil
}
