package hook

import (
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

const backlog = 64

// CallbackPatience is the patience with which the queue of a program's callback is closed.
const CallbackPatience = time.Second

// A Queue passes changes to a function that may be slow: one at a time, in order,
// and on a goroutine of its own. A nil one does nothing.
type Queue struct {
	changes chan report.Event
	done    chan struct{}
	hurried atomic.Bool // Only the last change is still worth passing on.
	skipped atomic.Uint64
}

// NewQueue returns a queue that calls tell until it is closed.
func NewQueue(tell func(report.Event)) *Queue {
	q := &Queue{changes: make(chan report.Event, backlog), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for e := range q.changes {
			if q.hurried.Load() && len(q.changes) > 0 {
				q.skipped.Add(1)
				continue
			}
			tell(e)
		}
	}()
	return q
}

// Tell queues a change, and never blocks. If the function is far behind, the oldest
// change gives way, so that it always ends on the latest.
func (q *Queue) Tell(e report.Event) {
	for q != nil {
		select {
		case q.changes <- e:
			return
		default:
		}
		select {
		case <-q.changes:
			q.skipped.Add(1)
		default:
		}
	}
}

// Close waits until the last change has been passed on. Once patience has run out,
// it skips those that still wait before that one.
func (q *Queue) Close(patience time.Duration) {
	if q == nil {
		return
	}
	close(q.changes)
	defer time.AfterFunc(patience, func() { q.hurried.Store(true) }).Stop()
	<-q.done
}
