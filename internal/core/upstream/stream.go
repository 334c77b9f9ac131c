package upstream

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// Ending is why a stream is over.
type Ending int

// Endings.
const (
	Live    Ending = iota
	Closed         // By its terminal.
	Expired        // Its terminal fell silent.
)

// A Stream is the upstream's side of one stream.
// Always: subject.Acked.Outcomes <= requests.Base <= started <= requests.Have.
type Stream struct {
	subject  wire.Subject
	terminal string
	link     *queues.Link
	epoch    wire.Epoch
	heard    time.Duration // By Machine.served.
	ending   Ending

	requests *queues.Ring // Each is freed when its outcome joins the answers.
	early    *queues.Ring // Outcomes that wait for an earlier one, by request number.
	answers  *queues.Ring // Outcomes and events, until they are acknowledged.
	started  wire.Seq
	running  int // Started and not answered.
	isReady  bool

	adoption
}

// ID returns the stream's id.
func (s *Stream) ID() wire.StreamID { return s.subject.Stream }

// Terminal returns the name of the stream's terminal.
func (s *Stream) Terminal() string { return s.terminal }

// Ending returns why the stream is over, or Live.
func (s *Stream) Ending() Ending { return s.ending }

func (m *Machine) open(subject wire.Subject, terminal string) *Stream {
	s := &Stream{
		subject: subject, terminal: terminal, heard: m.served, started: subject.Acked.Outcomes,
		requests: queues.NewRing(m.requests, subject.Acked.Outcomes),
		early:    queues.NewRing(m.answers, subject.Acked.Outcomes),
		answers:  queues.NewRing(m.answers, subject.Acked.Answers()),
	}
	s.link = m.path.NewLink(&s.subject, nil, s.requests, s.answers)
	m.streams.Add(subject.Stream, s)
	return s
}

func (m *Machine) acknowledge(now mono.Time, s *Stream, acked wire.Acked) {
	if acked.Answers() <= s.subject.Acked.Answers() || acked.Answers() > s.answers.Have() {
		return
	}
	s.subject.Acked = acked
	s.answers.Free(acked.Answers())
	s.link.Freed(now)
}

func (m *Machine) end(s *Stream, why Ending) {
	s.ending = why
	s.link.Close()
	m.streams.Remove(s.subject.Stream)
	m.retire(s)
}

// retire frees an ended stream once no handler holds its requests.
func (m *Machine) retire(s *Stream) {
	if s.running > 0 {
		return
	}
	s.requests.Release()
	s.early.Release()
	s.answers.Release()
	if s.started > 0 {
		m.Ended.Push(s)
	}
}
