package relay

import (
	"encoding/binary"
	"net/netip"
	"os"
	"runtime"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
)

// A body too large for a datagram goes in pieces, each behind its slot in the
// window and its offset.
const (
	pieceHeader = 8
	pieceSize   = maxDatagram - pieceHeader
)

type terminalArgs struct {
	Responses netip.AddrPort
	Plan      load.Plan
}

var terminal = rig.NewRole("relay-terminal", func(a terminalArgs) error {
	p := a.Plan
	// A paced sender is a second goroutine, which must not wait while the first polls.
	if p.Rate == 0 {
		runtime.GOMAXPROCS(1)
	}
	open := func() (load.Stream, error) {
		in, err := listen(a.Responses)
		if err != nil {
			return nil, err
		}
		out, err := dial(a.Responses.Addr(), requests)
		if err != nil {
			return nil, err
		}
		s := stream{in: in, out: out, size: p.Size}
		if p.Size <= maxDatagram {
			return &packed{s}, nil
		}
		// There are twice as many slots as the window, so that one is free even if replies overtake.
		return &split{stream: s, slots: make([]slot, 2*p.Window)}, nil
	}
	return load.Run(load.Client{Open: open}, p, os.Stdin, os.Stdout)
})

type stream struct {
	in      *receiver
	out     *sender
	size    int
	buf     []byte
	replies [][]byte
}

// flush cuts the buffer into datagrams of at most that size and sends them.
func (s *stream) flush(size int) error {
	err := s.out.send(s.buf, size)
	s.buf = s.buf[:0]
	return err
}

// receive waits for datagrams, which stay valid until the next call.
func (s *stream) receive() [][]byte {
	s.in.Expect()
	s.in.Wait()
	return s.in.read(0)
}

func appendCut(parts [][]byte, b []byte, size int) [][]byte {
	for len(b) > size {
		parts = append(parts, b[:size])
		b = b[size:]
	}
	return append(parts, b)
}

// packed puts as many bodies in a datagram as fit: 11 of 128 bytes.
type packed struct{ stream }

func (s *packed) Send(bodies [][]byte) error {
	for _, body := range bodies {
		s.buf = append(s.buf, body...)
	}
	return s.flush(maxDatagram / s.size * s.size)
}

func (s *packed) Recv() ([][]byte, error) {
	s.replies = s.replies[:0]
	for _, d := range s.receive() {
		s.replies = appendCut(s.replies, d, s.size)
	}
	return s.replies, nil
}

// split sends each body in pieces.
type split struct {
	stream
	slots []slot
	next  int
}

type slot struct {
	body   []byte
	filled int
}

func (s *split) Send(bodies [][]byte) error {
	for _, body := range bodies {
		for offset := 0; offset < len(body); offset += pieceSize {
			s.buf = binary.LittleEndian.AppendUint32(s.buf, uint32(s.next))
			s.buf = binary.LittleEndian.AppendUint32(s.buf, uint32(offset))
			s.buf = append(s.buf, body[offset:min(offset+pieceSize, len(body))]...)
		}
		s.next = (s.next + 1) % len(s.slots)
		if err := s.flush(maxDatagram); err != nil {
			return err
		}
	}
	return nil
}

func (s *split) Recv() ([][]byte, error) {
	s.replies = s.replies[:0]
	for _, d := range s.receive() {
		slot := &s.slots[binary.LittleEndian.Uint32(d)]
		if slot.body == nil {
			slot.body = make([]byte, s.size)
		}
		slot.filled += copy(slot.body[binary.LittleEndian.Uint32(d[4:]):], d[pieceHeader:])
		if slot.filled == s.size {
			s.replies, slot.filled = append(s.replies, slot.body), 0
		}
	}
	return s.replies, nil
}
