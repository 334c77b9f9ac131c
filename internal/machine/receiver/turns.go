package receiver

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	// A stream is backlogged if so many of its requests wait to start.
	backlog = 16
	// A run ends after so many requests, or sooner if the handler is slow.
	runRequests = 480
	runTime     = 500 * time.Microsecond
)

// turns says which stream starts a request next. Each ready stream has one turn in a round.
//
// Backlogged streams pool their turns, and use them in runs. Otherwise the answers of many
// busy terminals would be so mixed that each was woken for a datagram or two. The other
// streams wait no longer for that.
//
// Always: round has as many nils as there are streams in backlogged.
type turns struct {
	round      container.FIFO[*Stream] // A nil is a turn for the first of backlogged.
	backlogged container.FIFO[*Stream]

	runner   *Stream
	runLeft  int
	runUntil mono.Time
}

func (t *turns) len() int { return t.round.Len() }

func (t *turns) push(now mono.Time, s *Stream) {
	if s == t.runner && (t.runLeft == 0 || now >= t.runUntil) {
		t.runner = nil
	}
	switch {
	case s == t.runner:
		t.backlogged.PushFront(s)
		t.round.Push(nil)
	case s.mayStart-s.started >= backlog:
		t.backlogged.Push(s)
		t.round.Push(nil)
	default:
		t.round.Push(s)
	}
}

func (t *turns) pop(now mono.Time) *Stream {
	if s := t.round.Pop(); s != nil {
		return s
	}
	s := t.backlogged.Pop()
	if s != t.runner {
		t.runner, t.runLeft, t.runUntil = s, runRequests, now.Add(runTime)
	}
	t.runLeft--
	return s
}
