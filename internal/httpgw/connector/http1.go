package connector

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	// smallRequest is a size that the kernel takes whole, whether or not the server reads.
	smallRequest = 4 << 10
	// keptHead is the most room that a connection keeps for the heads of responses.
	keptHead = 16 << 10
	// writeGrace is how long a large request's write may take to end after its response has.
	writeGrace = 50 * time.Millisecond
)

var errHeadTooLarge = errors.New("the response's headers are too large")

// An http1Link is an HTTP/1 connection. The caller's goroutine writes the request and
// reads the response, where net/http's client would pass each to a goroutine of its own.
type http1Link struct {
	net.Conn // It is the socket, or TLS over that.
	socket   *socket
	in       *bufio.Reader
	head     []byte // It is room for a response's head, so that none needs an allocation.
	unread   []byte // These bytes go to in before any more from the connection.
	out      bytes.Buffer
	abort    func() // It resets the connection, which fails every read and write at once.

	// The end of ctx aborts the link. Many requests have the same one, so it stays watched between them.
	ctx     context.Context
	unwatch func() bool

	// These are about the request under way, or else the last.
	writing  chan error // It is nil unless another goroutine writes the request.
	headRoom int        // So many more bytes may be read before the response's head has ended.
	cutoff   time.Time  // The wait is extended to this once the server has the request. Then it is zero.
	body     http1Body
	fit      bool // Nothing has ruled out another request.
}

func newHTTP1(s *socket, conn net.Conn) *http1Link {
	l := &http1Link{Conn: conn, socket: s, abort: func() { _ = s.Close() }, ctx: context.Background(), headRoom: math.MaxInt}
	l.in, l.unwatch = bufio.NewReader(l), func() bool { return true }
	return l
}

// The pool gives an HTTP/1 connection to one caller at a time.
func (l *http1Link) reserve() bool  { return true }
func (l *http1Link) release()       {}
func (l *http1Link) reusable() bool { return l.fit }

// Bytes that nobody asked for end a connection too, or they would pass for the next response.
func (l *http1Link) ended() bool {
	l.socket.peeking = true
	_, err := l.in.Peek(1)
	l.socket.peeking = false
	return !errors.Is(err, errQuiet)
}

func (l *http1Link) Close() error {
	l.unwatch()
	l.socket.bePolite()
	return l.Conn.Close()
}

// watch fails if an earlier context has ended the link, or is about to.
func (l *http1Link) watch(ctx context.Context) error {
	if ctx.Done() != l.ctx.Done() {
		if !l.unwatch() {
			return net.ErrClosed
		}
		l.ctx, l.unwatch = ctx, context.AfterFunc(ctx, l.abort)
	}
	return ctx.Err()
}

// Read feeds l.in.
func (l *http1Link) Read(b []byte) (int, error) {
	if len(l.unread) > 0 {
		n := copy(b, l.unread)
		l.unread = l.unread[n:]
		if len(l.unread) == 0 {
			l.unread = nil // An idle connection keeps no large buffer.
		}
		return n, nil
	}
	if l.headRoom <= 0 {
		return 0, errHeadTooLarge
	}
	n, err := l.Conn.Read(b)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && l.arrived() && l.extend() {
		n, err = l.Conn.Read(b)
	}
	l.headRoom -= n
	return n, err
}

// arrived reports whether the server's host has the whole request.
func (l *http1Link) arrived() bool {
	written := l.writing == nil || len(l.writing) > 0
	return written && l.socket.delivered(l.socket.offered.Load())
}

// extend lets a request go on past its deadline. It reports false if the wait was already that long.
func (l *http1Link) extend() bool {
	cutoff := l.cutoff
	l.cutoff = time.Time{}
	return !cutoff.IsZero() && l.SetDeadline(cutoff) == nil
}

func (l *http1Link) send(ctx context.Context, cutoff time.Time, r *request) (_ *http.Response, left bool, _ error) {
	out := r.outgoing()
	l.fit = false
	l.out.Reset()
	l.cutoff = time.Time{}
	due := r.due(cutoff)
	if due.Before(cutoff) {
		l.cutoff = cutoff
	}
	if err := errors.Join(out.Write(&l.out), l.watch(ctx), l.SetDeadline(due)); err != nil {
		return nil, false, err
	}
	before := l.socket.written.Load()
	if err := l.write(); err != nil {
		l.abort()
		return nil, l.socket.written.Load() != before, l.cause(err)
	}
	response, err := l.readHead(out)
	if err != nil {
		l.abort()
		l.finish(false)
		return nil, l.socket.written.Load() != before, l.cause(err)
	}
	l.extend() // A server that answers has started, whatever it still lacks.
	l.body = http1Body{link: l, content: response.Body, ended: response.Body == http.NoBody,
		last: response.Close || response.StatusCode == http.StatusSwitchingProtocols}
	response.Body = &l.body
	return response, true, nil
}

// write leaves a large request to another goroutine, since a server may answer before
// it has read all of it, and then read no more.
func (l *http1Link) write() error {
	request := l.out.Bytes()
	if len(request) <= smallRequest {
		_, err := l.Write(request)
		return err
	}
	l.out, l.writing = bytes.Buffer{}, make(chan error, 1) // An idle connection keeps no large buffer.
	go func(done chan<- error) {
		_, err := l.Write(request)
		done <- err
	}(l.writing)
	return nil
}

// readHead passes over interim responses, which count towards the limit on the head.
func (l *http1Link) readHead(out *http.Request) (*http.Response, error) {
	l.headRoom = maxResponseHead
	head, err := appendMendedHead(l.head[:0], l.in)
	for err == nil && interim(head) {
		head, err = appendMendedHead(head[:0], l.in)
	}
	if err != nil {
		return nil, err
	}
	l.headRoom = math.MaxInt
	// The mended head is put back for net/http, in front of what was read beyond it.
	beyond, _ := l.in.Peek(l.in.Buffered())
	l.unread = append(head, beyond...)
	l.in.Reset(l)
	if cap(l.unread) <= keptHead {
		l.head = l.unread
	}
	return http.ReadResponse(l.in, out)
}

// finish ends a request. Nothing more of it is written after that.
func (l *http1Link) finish(fit bool) {
	l.fit = fit && l.ctx.Err() == nil
	if l.writing == nil {
		return
	}
	if !l.fit {
		l.abort()
	}
	overdue := time.AfterFunc(writeGrace, l.abort)
	err := <-l.writing
	l.fit, l.writing = overdue.Stop() && err == nil && l.fit, nil
}

// cause returns what made a read or a write fail, which net/http's parser may have hidden.
func (l *http1Link) cause(err error) error {
	switch {
	case l.headRoom <= 0:
		return errHeadTooLarge
	case l.ctx.Err() != nil:
		return l.ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return context.DeadlineExceeded
	}
	return err
}

// An http1Body is a response's content. Unlike net/http's, it reads no more when it is closed.
type http1Body struct {
	link    *http1Link
	content io.Reader
	ended   bool // All of it has been read.
	last    bool // The server takes no more requests on this connection.
}

func (b *http1Body) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	b.ended = errors.Is(err, io.EOF)
	if err != nil && !b.ended {
		b.link.abort()
		b.last, err = true, b.link.cause(err)
	}
	return n, err
}

func (b *http1Body) Close() error {
	b.link.finish(b.ended && !b.last)
	b.content = nil
	return nil
}
