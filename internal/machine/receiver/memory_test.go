package receiver

import (
	"testing"

	"github.com/understudy-ha/understudy/internal/wire"
)

// A new primary may lack the rest of those bodies, and have no room to fetch it
// until its own have been taken.
func TestBodiesThatStopHalfwayMakeRoomForOthers(t *testing.T) {
	m := journalled()
	var streams []*Stream
	for range 10 {
		streams = append(streams, opened(t, m))
	}
	feed := func(s *Stream) {
		m.onSegment(0, &wire.Segment{
			StreamHeader: s.header, First: 1, Data: []byte{byte(wire.Run)}, Shape: wire.ItemPart, Fragment: wire.Fragment{Length: wire.MaxBody},
		})
	}
	for _, s := range streams {
		feed(s)
	}
	slow, waiting := streams[0], streams[len(streams)-1]
	m.sweep()
	if slow.requests.Bytes() == 0 || waiting.requests.Bytes() > 0 {
		t.Fatalf("the memory is not full: %d bytes", m.requests.Used())
	}
	feed(slow)
	m.sweep()
	feed(waiting)
	if slow.requests.Bytes() == 0 || waiting.requests.Bytes() == 0 {
		t.Fatalf("a body that is still coming has %d bytes, and one that waited has %d", slow.requests.Bytes(), waiting.requests.Bytes())
	}
}

// Otherwise a restart would bring back the last answers of every stream at once.
func TestTheJournalLearnsOfLargeAcknowledgements(t *testing.T) {
	for size, want := range map[int]bool{10: false, wire.MaxBody: true} {
		m := journalled()
		s, d := opened(t, m), new(Delivery)
		send(m, s, wire.Run, nil)
		m.Next(d)
		m.Answer(s, d.Seq, wire.Replied, make([]byte, size))
		commit(m)
		m.acknowledge(s, wire.Acked{Outcomes: 1})
		if s.answers.Len() > 0 || m.Settled() == want {
			t.Errorf("a reply of %d bytes: %d held, and written: %v", size, s.answers.Len(), !m.Settled())
		}
	}
}
