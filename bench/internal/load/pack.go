package load

import "slices"

// A packer is an application that joins several bodies into one message, and cuts
// the reply apart. It never waits for a message to fill.
type packer struct {
	Stream
	size, pack        int
	buf               []byte
	messages, replies [][]byte
}

func (p *packer) Send(bodies [][]byte) error {
	p.buf = p.buf[:0]
	for _, body := range bodies {
		p.buf = append(p.buf, body...)
	}
	p.messages = slices.AppendSeq(p.messages[:0], slices.Chunk(p.buf, p.pack*p.size))
	return p.Stream.Send(p.messages)
}

func (p *packer) Recv() ([][]byte, error) {
	messages, err := p.Stream.Recv()
	p.replies = p.replies[:0]
	for _, m := range messages {
		for reply := range slices.Chunk(m, p.size) {
			p.replies = append(p.replies, reply)
		}
	}
	return p.replies, err
}
