package receiver

import (
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/wire"
)

// mark records a stage of one request, at the time of the loop's last turn.
func (m *Machine) mark(s *Stream, stage trace.Stage, seq wire.Seq) {
	s.trail.Stream = s.header.Stream
	if s.key != nil {
		s.trail.First = s.first
	}
	m.opts.Trace.Mark(m.now, &s.trail, stage, seq-1, seq)
}
