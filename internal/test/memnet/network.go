// Package memnet is a network in memory, for the real loop on the real clock. It
// loses a datagram only when a socket's buffer is full.
package memnet

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/driver/transport"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	bufferBytes = 4 << 20
	// The ports from here up are handed out to sockets that ask for any.
	firstFreePort = 32768
)

// Addr is the one address that all processes share. It is reserved for
// documentation, so nothing real has it.
var Addr = netip.MustParseAddr("192.0.2.1")

// A Network connects its processes' sockets. Its lock guards all that belongs to it.
type Network struct {
	mu      sync.Mutex
	sockets map[netip.AddrPort][]*socket // Only a group has more than one.
	paced   []*poller
	slack   time.Duration
}

// New returns a network on which no paced process runs on while another is more
// than slack behind.
func New(slack time.Duration) *Network {
	return &Network{sockets: map[netip.AddrPort][]*socket{}, slack: slack}
}

// A Process is a set of transports that are cut off together.
type Process struct {
	network *Network
	paced   bool
	killed  bool
	sent    bool
}

// NewProcess returns a process. Those that are paced stall together, so that
// however busy the computer is, none of them finds another silent.
func (n *Network) NewProcess(paced bool) *Process { return &Process{network: n, paced: paced} }

// Kill frees the process's addresses. From then on it sends and hears nothing.
func (p *Process) Kill() {
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	p.killed = true
	for at := range n.sockets {
		n.unbind(at, func(s *socket) bool { return s.poller.process == p })
	}
	n.unpace(func(w *poller) bool { return w.process == p })
}

// HasSent reports whether the process has tried to send, and so has begun to run.
func (p *Process) HasSent() bool {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	return p.sent
}

func (n *Network) unbind(at netip.AddrPort, gone func(*socket) bool) {
	n.sockets[at] = slices.DeleteFunc(n.sockets[at], gone)
	if len(n.sockets[at]) == 0 {
		delete(n.sockets, at)
	}
}

func (w *poller) Link() (transport.Link, error) {
	return transport.Link{Interface: &net.Interface{Name: "memory", MTU: 9000}, Addr: Addr}, nil
}

func (w *poller) Open(_ transport.Link, at netip.AddrPort, only wire.Address) (transport.Socket, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.Port() == 0 {
		at = netip.AddrPortFrom(at.Addr(), firstFreePort)
		for w.sockets[at] != nil && at.Port() < 1<<16-1 {
			at = netip.AddrPortFrom(at.Addr(), at.Port()+1)
		}
	}
	s := &socket{poller: w, at: at, only: only}
	switch {
	case w.process.killed:
	case w.sockets[at] != nil && !at.Addr().IsMulticast():
		return nil, fmt.Errorf("listen on %s: %w", at, syscall.EADDRINUSE)
	default:
		w.sockets[at] = append(w.sockets[at], s)
	}
	return s, nil
}

type datagram struct {
	data   []byte // All who hear it share this, so nobody changes it.
	source netip.AddrPort
}

type socket struct {
	poller *poller
	at     netip.AddrPort
	only   wire.Address
	queue  container.FIFO[datagram]
	bytes  int
	drops  uint64
}

func (s *socket) Write(bursts []mcast.Burst) error {
	w := s.poller
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process.killed {
		return nil
	}
	w.process.sent = true
	for _, b := range bursts {
		for data := range slices.Chunk(slices.Clone(b.Data), b.Size) {
			for _, to := range w.sockets[b.To] {
				to.arrive(datagram{data, s.at})
			}
		}
	}
	return nil
}

func (s *socket) arrive(d datagram) {
	switch to := wire.Address(binary.BigEndian.Uint64(d.data[wire.ToOffset:])); {
	case s.only != wire.Everyone && to != wire.Everyone && to != s.only:
	case s.bytes+len(d.data) > bufferBytes:
		s.drops++
	default:
		s.queue.Push(d)
		s.bytes += len(d.data)
		if slices.Contains(s.poller.watched[:], s) {
			s.poller.wake()
		}
	}
}

func (s *socket) Read(b *mcast.Batch) (n int) {
	s.poller.mu.Lock()
	defer s.poller.mu.Unlock()
	for ; n < b.Cap() && s.queue.Len() > 0; n++ {
		d := s.queue.Pop()
		s.bytes -= len(d.data)
		b.Put(n, d.data, d.source)
	}
	return n
}

func (*socket) Buffer() int { return bufferBytes }

func (s *socket) Drops() uint64 {
	s.poller.mu.Lock()
	defer s.poller.mu.Unlock()
	return s.drops
}

func (s *socket) Close() {
	s.poller.mu.Lock()
	defer s.poller.mu.Unlock()
	s.poller.unbind(s.at, func(other *socket) bool { return other == s })
}
