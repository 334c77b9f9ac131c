package relay

import (
	"net"
	"net/netip"
	"time"

	"github.com/understudy-ha/understudy/internal/test/lan"
	"github.com/understudy-ha/understudy/mcast"
)

const (
	maxDatagram  = 1472 // This fits an MTU of 1500.
	maxSegments  = 44   // So many full datagrams fit one GSO send.
	readBatch    = 32   // The product reads as many messages at once.
	socketBuffer = 4 << 20
	// flood is the size of a batch that more are likely to follow.
	flood = 8
	// joinDelay lets the switch learn of a new member, as nothing is resent.
	joinDelay = 40 * time.Millisecond
)

// open joins a group, or binds an address.
func open(at netip.AddrPort) (*mcast.Socket, error) {
	ifi, err := net.InterfaceByName(lan.Interface)
	if err != nil {
		return nil, err
	}
	opts := mcast.Options{Interface: ifi, Buffer: socketBuffer}
	if at.Addr().IsMulticast() {
		return mcast.Join(at, nil, opts)
	}
	return mcast.Bind(at, opts)
}

// A receiver is the sockets that one goroutine waits for. A socket's index is its
// id in the poller.
type receiver struct {
	*mcast.Poller
	sockets   []*mcast.Socket
	batch     *mcast.Batch
	datagrams [][]byte
}

func listen(addresses ...netip.AddrPort) (*receiver, error) {
	poller, err := mcast.NewPoller()
	if err != nil {
		return nil, err
	}
	r := &receiver{Poller: poller, batch: mcast.NewBatch(readBatch)}
	for _, at := range addresses {
		s, err := open(at)
		if err != nil {
			return nil, err
		}
		r.sockets = append(r.sockets, s)
	}
	return r, r.watchAll()
}

func (r *receiver) watchAll() error {
	for id, s := range r.sockets {
		if err := r.Watch(s, id); err != nil {
			return err
		}
	}
	return nil
}

// read returns datagrams that have arrived, which stay valid until the next call.
func (r *receiver) read(id int) [][]byte {
	n := r.sockets[id].Read(r.batch)
	if n >= flood {
		r.Mute(id)
	}
	r.datagrams = r.datagrams[:0]
	for i := range n {
		d, _ := r.batch.Datagram(i)
		r.datagrams = append(r.datagrams, d)
	}
	return r.datagrams
}

// A sender sends to one address.
type sender struct {
	socket *mcast.Socket
	to     netip.AddrPort
	buf    []byte
	bursts []mcast.Burst
}

func dial(from netip.Addr, to netip.AddrPort) (*sender, error) {
	socket, err := open(netip.AddrPortFrom(from, 0))
	return &sender{socket: socket, to: to}, err
}

// send cuts data into datagrams of at most that size, and sends them.
func (s *sender) send(data []byte, size int) error {
	s.add(data, size)
	return s.flush()
}

// forward sends each run of equal datagrams together. The last of a run may be shorter.
func (s *sender) forward(datagrams [][]byte) error {
	s.buf = s.buf[:0]
	start, size := 0, 0
	for i, d := range datagrams {
		size = max(size, len(d))
		s.buf = append(s.buf, d...)
		if len(d) < size || i+1 == len(datagrams) || len(datagrams[i+1]) > size {
			s.add(s.buf[start:], size)
			start, size = len(s.buf), 0
		}
	}
	return s.flush()
}

func (s *sender) add(data []byte, size int) {
	for len(data) > 0 {
		n := min(len(data), maxSegments*size)
		s.bursts = append(s.bursts, mcast.Burst{To: s.to, Data: data[:n], Size: size})
		data = data[n:]
	}
}

func (s *sender) flush() error {
	err := s.socket.Write(s.bursts)
	s.bursts = s.bursts[:0]
	return err
}
