package service

import "io"

// A WriteFunc lets a function that writes the state be returned by [Service.Snapshot].
// Its writer is buffered.
type WriteFunc func(w io.Writer) error

// WriteTo calls f, and returns how many bytes that wrote.
func (f WriteFunc) WriteTo(w io.Writer) (int64, error) {
	counted := countingWriter{to: w}
	err := f(&counted)
	return counted.bytes, err
}

type countingWriter struct {
	to    io.Writer
	bytes int64
}

func (w *countingWriter) Write(b []byte) (int, error) {
	n, err := w.to.Write(b)
	w.bytes += int64(n)
	return n, err
}
