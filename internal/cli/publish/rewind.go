package publish

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A rewinder is a source that can be read a second time.
type rewinder interface {
	Source
	// rewind returns a source that starts from the first body. The old one is then void.
	rewind() (Source, error)
}

// rewindable takes a source that is still at its start. What cannot be read twice,
// such as a pipe, is copied to a temporary file as it is read.
func rewindable(source Source) (rewinder, error) {
	if r, ok := source.(rewinder); ok {
		return r, nil
	}
	file, err := os.CreateTemp("", "understudy-publish-")
	if err == nil {
		err = os.Remove(file.Name()) // It stays open, and nothing is left behind.
	}
	if err != nil {
		return nil, spoolError(err)
	}
	return &spool{Source: source, file: file, out: bufio.NewWriter(file)}, nil
}

func spoolError(err error) error {
	return fmt.Errorf("cannot keep the input while it is compared with finished batches; give it as a file, or set TMPDIR: %w", err)
}

// peek returns the first body, and the source from its start.
func peek(source Source) (_ Source, first []byte, err error) {
	var bodies [1][]byte
	if _, err := source.next(bodies[:]); err != nil {
		return nil, nil, err
	}
	first = bytes.Clone(bodies[0])
	if r, ok := source.(rewinder); ok {
		source, err = r.rewind()
		return source, first, err
	}
	return &unread{Source: source, body: first, held: true}, first, nil
}

// unread is a source with its first body put back.
type unread struct {
	Source
	body []byte
	held bool
}

func (u *unread) next(into [][]byte) (int, error) {
	if !u.held {
		return u.Source.next(into)
	}
	u.held, into[0] = false, u.body
	return 1, nil
}

// A spool copies the bodies that pass to a file, each behind its length.
type spool struct {
	Source
	file *os.File
	out  *bufio.Writer
}

func (s *spool) next(into [][]byte) (int, error) {
	n, err := s.Source.next(into)
	for _, body := range into[:n] {
		// The writer keeps its first error for rewind.
		_, _ = s.out.Write(binary.AppendUvarint(s.out.AvailableBuffer(), uint64(len(body))))
		_, _ = s.out.Write(body)
	}
	return n, err
}

func (s *spool) rewind() (Source, error) {
	if err := s.out.Flush(); err != nil {
		return nil, spoolError(err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return nil, spoolError(err)
	}
	return &replay{Source: s.Source, file: s.file, in: bufio.NewReader(s.file)}, nil
}

// A replay yields what a spool has copied, and then the rest of its source.
type replay struct {
	Source
	file  *os.File
	in    *bufio.Reader // It is nil once the file has been read.
	space []byte
}

func (r *replay) next(into [][]byte) (n int, err error) {
	r.space = r.space[:0]
	for r.in != nil && n < len(into) && len(r.space) < batchBytes {
		size, err := binary.ReadUvarint(r.in)
		if errors.Is(err, io.EOF) {
			r.in = nil
			_ = r.file.Close() // It has no name, and nothing more is wanted of it.
			break
		}
		start := len(r.space)
		if err == nil {
			r.space = slices.Grow(r.space, int(size))[:start+int(size)]
			_, err = io.ReadFull(r.in, r.space[start:])
		}
		if err != nil {
			// The cause is not wrapped, because an io.EOF would pass for the input's end.
			return 0, spoolError(errors.New(err.Error()))
		}
		into[n] = r.space[start:]
		n++
	}
	if n > 0 {
		return n, nil
	}
	return r.Source.next(into)
}
