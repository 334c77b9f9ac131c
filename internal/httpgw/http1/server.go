package http1

import (
	"context"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// readBytes bounds a simple request.
const readBytes = 8 << 10

// A Server answers each connection's requests itself for as long as they are simple, and
// then hands the connection to an http.Server for good. A connection that starts with TLS
// goes there at once.
//
// The handler must keep nothing of a request but its strings, and must set a Content-Type.
// It can neither stream nor hijack, and its requests have no context and no remote address.
type Server struct {
	full   *http.Server
	passed chan accepted // These wait for the http.Server.
	closed chan struct{}
	close  sync.Once

	mu       sync.Mutex
	conns    map[*conn]struct{}
	stopping atomic.Bool // It changes under the lock.
	serving  sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

// NewServer returns a server in front of full, which must have a Handler, an ErrorLog, a
// ReadHeaderTimeout and an IdleTimeout.
func NewServer(full *http.Server) *Server {
	return &Server{full: full, passed: make(chan accepted), closed: make(chan struct{}), conns: map[*conn]struct{}{}}
}

// Serve is [http.Server.Serve]. It may be called once.
func (s *Server) Serve(l net.Listener) error {
	go s.accept(l)
	return s.full.Serve(remainder{l, s})
}

// Shutdown stops listening, closes the idle connections, and waits for the requests under way.
func (s *Server) Shutdown() error {
	s.mu.Lock()
	s.stopping.Store(true)
	for c := range s.conns {
		if c.idle.CompareAndSwap(true, false) {
			_ = c.Close()
		}
	}
	s.mu.Unlock()
	defer s.serving.Wait()
	return s.full.Shutdown(context.Background())
}

// accept passes errors on too, since the http.Server knows which are worth waiting out.
func (s *Server) accept(l net.Listener) {
	for {
		next, err := l.Accept()
		if tcp, plain := next.(*net.TCPConn); plain {
			s.start(&conn{Conn: Direct(tcp), tcp: tcp})
		} else if !s.pass(next, err) {
			return
		}
	}
}

// pass reports whether the http.Server still listens.
func (s *Server) pass(c net.Conn, err error) bool {
	select {
	case s.passed <- accepted{c, err}:
		return true
	case <-s.closed:
		if err == nil {
			_ = c.Close()
		}
		return false
	}
}

// A remainder is the listener of the http.Server.
type remainder struct {
	net.Listener
	server *Server
}

func (r remainder) Accept() (net.Conn, error) {
	select {
	case next := <-r.server.passed:
		return next.conn, next.err
	case <-r.server.closed:
		return nil, net.ErrClosed
	}
}

func (r remainder) Close() error {
	r.server.close.Do(func() { close(r.server.closed) })
	return r.Listener.Close()
}

// A conn is a connection whose requests have all been simple.
type conn struct {
	net.Conn
	tcp *net.TCPConn
	// idle is set between requests. Whoever clears it has the connection: Shutdown, or a request.
	idle atomic.Bool
}

func (s *Server) start(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Load() {
		_ = c.Close()
		return
	}
	s.conns[c] = struct{}{}
	s.serving.Go(func() {
		if unread := s.serve(c); len(unread) > 0 {
			_ = c.SetDeadline(time.Time{})
			s.pass(&resumed{c.tcp, c.tcp, unread}, nil)
		} else {
			_ = c.Close()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// serve returns what it has read and cannot answer, or nothing if the connection is to end.
func (s *Server) serve(c *conn) []byte {
	defer func() {
		if p := recover(); p != nil {
			s.full.ErrorLog.Printf("http: panic serving %v: %v\n%s", c.RemoteAddr(), p, debug.Stack())
		}
	}()
	x, buffer := &exchange{header: http.Header{}}, make([]byte, readBytes)
	_ = c.SetDeadline(time.Now().Add(s.full.ReadHeaderTimeout)) // If it fails, so does the read.
	for {
		c.idle.Store(true)
		if s.stopping.Load() {
			return nil
		}
		n, err := c.Read(buffer)
		if !c.idle.CompareAndSwap(true, false) || err != nil {
			return nil
		}
		// A caller that sends before it has its response is left to net/http too.
		if x.begin(buffer[:n]) != n {
			return buffer[:n]
		}
		if !s.answer(c, x) {
			return nil
		}
	}
}

// answer reports whether the connection takes another request.
func (s *Server) answer(c *conn, x *exchange) bool {
	s.full.Handler.ServeHTTP(x, &x.request)
	if s.stopping.Load() {
		x.header.Set("Connection", "close")
	}
	now := time.Now()
	_ = c.SetDeadline(now.Add(s.full.IdleTimeout)) // It covers the write, and the wait for the next request.
	_, err := c.Write(x.response(now))
	return err == nil && !slices.Contains(x.header["Connection"], "close")
}

// A resumed connection first gives what has been read from it already.
type resumed struct {
	net.Conn
	tcp    *net.TCPConn
	unread []byte
}

func (r *resumed) Read(b []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.Conn.Read(b)
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// CloseWrite lets net/http end a connection without a reset, which could destroy its last response.
func (r *resumed) CloseWrite() error { return r.tcp.CloseWrite() }
