package relay

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
)

// A body too large for a datagram goes in pieces, each behind its slot in the
// window and its offset.
const (
	pieceHeader = 8
	pieceSize   = maxDatagram - pieceHeader
)

var terminal = rig.NewRole("relay-terminal", func(p load.Plan) error {
	rig.ShareCores()
	open := func() (load.Stream, error) {
		in, err := listen(responses)
		if err != nil {
			return nil, err
		}
		out, err := dial(requests)
		if err != nil {
			return nil, err
		}
		time.Sleep(joinDelay)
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
	in                 *receiver
	out                *sender
	size               int
	buf                []byte
	datagrams, replies [][]byte
}

// flush cuts the buffer into datagrams of at most that size and sends them.
func (s *stream) flush(size int) error {
	s.datagrams = appendCut(s.datagrams[:0], s.buf, size)
	s.buf = s.buf[:0]
	return s.out.send(s.datagrams)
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
	datagrams, err := s.in.receive()
	s.replies = s.replies[:0]
	for _, d := range datagrams {
		s.replies = appendCut(s.replies, d, s.size)
	}
	return s.replies, err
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
	datagrams, err := s.in.receive()
	s.replies = s.replies[:0]
	for _, d := range datagrams {
		slot := &s.slots[binary.LittleEndian.Uint32(d)]
		if slot.body == nil {
			slot.body = make([]byte, s.size)
		}
		slot.filled += copy(slot.body[binary.LittleEndian.Uint32(d[4:]):], d[pieceHeader:])
		if slot.filled == s.size {
			s.replies, slot.filled = append(s.replies, slot.body), 0
		}
	}
	return s.replies, err
}
