package load

import (
	"bytes"
	"slices"
	"testing"
)

// A mirror returns the last messages that it was sent.
type mirror struct{ messages [][]byte }

func (m *mirror) Send(messages [][]byte) error {
	m.messages = messages
	return nil
}

func (m *mirror) Recv() ([][]byte, error) { return m.messages, nil }

func TestPackerJoinsBodiesAndCutsReplies(t *testing.T) {
	m := new(mirror)
	p := &packer{Stream: m, size: 2, pack: 3}
	bodies := bytes.Fields([]byte("aa bb cc dd"))
	if err := p.Send(bodies); err != nil || !slices.EqualFunc(m.messages, bytes.Fields([]byte("aabbcc dd")), bytes.Equal) {
		t.Errorf("sent %q, %v", m.messages, err)
	}
	if replies, err := p.Recv(); err != nil || !slices.EqualFunc(replies, bodies, bytes.Equal) {
		t.Errorf("received %q, %v", replies, err)
	}
}
