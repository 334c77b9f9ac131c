package transport

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/understudy-ha/understudy/internal/driver/route"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Sockets are those that one process has open on one link.
type Sockets struct {
	Link
	In     []Listener             // They are in the order of their ids.
	Out    [wire.Audiences]Socket // An entry is nil for an audience that the process does not send to.
	Trials Socket                 // Only a pair's node has it.

	transport Transport
	all       []Socket
}

// A Listener is a socket that the transport watches.
type Listener struct {
	Socket
	ID       int // This is its bit in what Wait returns, and its index in Sockets.In.
	Audience wire.Audience
}

// NewSockets returns an empty set.
func NewSockets(t Transport, link Link) *Sockets { return &Sockets{Link: link, transport: t} }

// Open adds a socket for each endpoint or, after an error, for none. Responses for
// others than self may be dropped, unless that is wire.Everyone.
func (s *Sockets) Open(endpoints []route.Endpoint, self wire.Address) error {
	before := *s
	for _, e := range endpoints {
		if err := s.open(e, self); err != nil {
			s.close(s.all[len(before.all):])
			*s = before
			return explain(e, err)
		}
	}
	return nil
}

func (s *Sockets) open(e route.Endpoint, self wire.Address) error {
	only := wire.Everyone
	if e.Hears == wire.Responses {
		only = self
	}
	socket, err := s.transport.Open(s.Link, e.At, only)
	if err != nil {
		return err
	}
	s.all = append(s.all, socket)
	for _, a := range e.Sends {
		s.Out[a] = socket
	}
	if e.Trials {
		s.Trials = socket
	}
	if !e.Listens {
		return nil
	}
	id := len(s.In)
	s.In = append(s.In, Listener{socket, id, e.Hears})
	return s.transport.Watch(socket, id)
}

func explain(e route.Endpoint, err error) error {
	switch {
	case e.At.Addr().IsMulticast():
		return err
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s: %s is not this host's: run this process there, or correct the address", e.Setting, e.At.Addr())
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s: %w; most likely this process is running already", e.Setting, err)
	}
	return err
}

// Leave closes the listeners for an audience. They must have been opened last, and
// must not be used for sending.
func (s *Sockets) Leave(a wire.Audience) {
	for n := len(s.In) - 1; n >= 0 && s.In[n].Audience == a; n-- {
		socket := s.In[n].Socket
		s.close([]Socket{socket})
		s.In = s.In[:n]
		s.all = slices.DeleteFunc(s.all, func(other Socket) bool { return other == socket })
	}
}

// Close closes them all.
func (s *Sockets) Close() { s.close(s.all) }

func (s *Sockets) close(sockets []Socket) {
	for _, socket := range sockets {
		s.transport.Ignore(socket)
		socket.Close()
	}
}

// Buffer returns the receive buffer that the kernel grants each socket.
func (s *Sockets) Buffer() int { return s.all[0].Buffer() }

// Drops returns how many datagrams the listeners have dropped.
func (s *Sockets) Drops() (n uint64) {
	for _, in := range s.In {
		n += in.Drops()
	}
	return n
}
