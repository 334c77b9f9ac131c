package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	// The pace is brisk if a request starts every briskEvery, on average over paceSpan.
	briskEvery = 20 * time.Microsecond
	paceSpan   = time.Millisecond
	// At that pace a turn lasts for so many requests, and a run for so many.
	turnRequests = 4
	runRequests  = 480
	// A stream is backlogged if so many of its requests wait to start.
	backlog = 16
)

// turns says which stream starts a request next. Each ready stream has one turn in a round.
//
// With a slow handler a turn is one request. At a brisk pace that would mix the answers so
// finely that each took a segment of its own, and woke its terminal. So then a turn lasts
// longer, and backlogged streams pool theirs, to use them in runs. The other streams wait no
// longer for those runs.
//
// Always: round has as many nils as there are streams in backlogged.
type turns struct {
	round      container.FIFO[*Stream] // A nil is a turn for the first of backlogged.
	backlogged container.FIFO[*Stream]
	turn, run  stint

	brisk  bool
	starts int // So many requests have started since the pace was last judged.
	judged mono.Time
}

// A stint is the requests that one stream starts in a row.
type stint struct {
	stream *Stream
	left   int
}

// take counts a request of s, with which a stint of the given length may begin.
func (st *stint) take(s *Stream, length int) {
	if s != st.stream || st.left == 0 {
		*st = stint{s, length}
	}
	st.left--
}

func (t *turns) goesOn(st stint, s *Stream) bool { return t.brisk && s == st.stream && st.left > 0 }

func (t *turns) len() int { return t.round.Len() }

func (t *turns) push(s *Stream) {
	var place *Stream
	switch {
	case t.goesOn(t.run, s):
		t.backlogged.PushFront(s)
	case s.mayStart-s.started >= backlog:
		t.backlogged.Push(s)
	default:
		place = s
	}
	if t.goesOn(t.turn, s) {
		t.round.PushFront(place)
	} else {
		t.round.Push(place)
	}
}

func (t *turns) pop(now mono.Time) *Stream {
	if span := now.Sub(t.judged); span >= paceSpan {
		t.brisk = span <= time.Duration(t.starts)*briskEvery
		t.starts, t.judged = 0, now
	}
	t.starts++
	s := t.round.Pop()
	if s == nil {
		s = t.backlogged.Pop()
		t.run.take(s, runRequests)
	}
	t.turn.take(s, turnRequests)
	return s
}
