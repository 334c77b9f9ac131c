package fixvenue

import (
	"net"
	"slices"
	"sync"
	"time"
)

// fillEvery is how long an order stays open at a server, at most.
const fillEvery = 20 * time.Millisecond

// A Server is a venue on a listener.
type Server struct {
	listener net.Listener
	closed   chan struct{}
	running  sync.WaitGroup

	mu      sync.Mutex
	venue   *Venue
	sockets map[*Conn]net.Conn
}

// Serve serves a venue until Close.
func Serve(listener net.Listener, v *Venue) *Server {
	s := &Server{listener: listener, closed: make(chan struct{}), venue: v, sockets: map[*Conn]net.Conn{}}
	s.running.Go(s.accept)
	s.running.Go(s.fill)
	return s
}

// Close ends the server and its connections.
func (s *Server) Close() {
	s.listener.Close()
	s.Do(func(v *Venue) {
		close(s.closed)
		for c := range s.sockets {
			v.Close(c)
		}
	})
	s.running.Wait()
}

// Do lets f use the venue, and then sends what that has to send.
func (s *Server) Do(f func(*Venue)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.venue)
	for c, socket := range s.sockets {
		if len(c.Out) > 0 {
			_ = socket.SetWriteDeadline(time.Now().Add(3 * time.Second))
			if _, err := socket.Write(c.Out); err != nil {
				s.venue.Close(c)
			}
			c.Out = c.Out[:0]
		}
		if c.Closed {
			socket.Close()
			delete(s.sockets, c)
		}
	}
}

// Executed returns the ClOrdID of each order that the venue has consumed, in order.
func (s *Server) Executed() (ids []string) {
	s.Do(func(v *Venue) { ids = slices.Clone(v.Executed) })
	return ids
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if err != nil {
			return
		}
		c := new(Conn)
		s.Do(func(*Venue) {
			s.sockets[c] = socket
			select {
			case <-s.closed:
				c.Closed = true
			default:
			}
		})
		s.running.Go(func() { s.read(c, socket) })
	}
}

func (s *Server) read(c *Conn, socket net.Conn) {
	defer s.Do(func(v *Venue) { v.Close(c) })
	buf := make([]byte, 64<<10)
	for {
		n, err := socket.Read(buf)
		if err != nil {
			return
		}
		// A breach of the protocol closes the connection, as at any venue.
		s.Do(func(v *Venue) { _ = v.Receive(time.Now(), c, buf[:n]) })
	}
}

func (s *Server) fill() {
	for {
		select {
		case <-s.closed:
			return
		case now := <-time.After(fillEvery):
			s.Do(func(v *Venue) { v.Fill(now, len(v.unfilled)) })
		}
	}
}
