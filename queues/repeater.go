package queues

import (
	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/mono"
)

// maxQuestions bounds the questions that a repeater has on their way.
const maxQuestions = 256

// A Repeater sends questions that travel outside links, such as opens, until they are
// answered. Only a few are on their way at once, however many streams have one to ask.
type Repeater struct {
	path       *Path
	unsent     container.FIFO[asking]
	sent       container.FIFO[asking]
	open, away int       // So many are unanswered, and so many of those are in sent.
	rounds     int       // So many timeouts have passed since the last answer.
	roundAt    mono.Time // No further timeout is counted before then.
}

// A Question is a repeater's state for one stream. The zero value is not being asked.
type Question struct {
	repeater *Repeater
	send     func(tries int)
	tries    int
	serial   int // It tells the queues' entries for this question from those for the stream's earlier ones.
	away     bool
}

type asking struct {
	question *Question
	serial   int
	sent     mono.Time
}

func (a *asking) stands() bool { return a.serial == a.question.serial }

// NewRepeater returns a repeater whose timeouts follow the path's round trip.
func (p *Path) NewRepeater() *Repeater { return &Repeater{path: p} }

// Len returns the number of questions that are unanswered.
func (r *Repeater) Len() int { return r.open }

// Ask has Flush call send, with the number of calls before, until the question ends.
func (r *Repeater) Ask(q *Question, send func(tries int)) {
	q.End()
	q.repeater, q.send, q.tries = r, send, 0
	r.open++
	r.unsent.Push(asking{question: q, serial: q.serial})
}

// Asked reports whether the question is being repeated.
func (q *Question) Asked() bool { return q.repeater != nil }

// End stops the repeats of a question that has been answered or given up.
func (q *Question) End() {
	r := q.repeater
	if r == nil {
		return
	}
	r.open--
	if q.away {
		r.away--
		r.rounds = 0
	}
	*q = Question{serial: q.serial + 1}
}

// Hurry repeats the questions that are on their way at once, as for a new peer.
func (r *Repeater) Hurry() {
	r.rounds = 0
	for r.sent.Len() > 0 {
		r.requeue()
	}
}

func (r *Repeater) requeue() {
	if a := r.sent.Pop(); a.stands() {
		a.question.away = false
		r.away--
		r.unsent.Push(a)
	}
}

// Flush sends what is due, and returns when it must next be called.
func (r *Repeater) Flush(now mono.Time) mono.Time {
	overdue := now.Add(-r.path.backoff(r.rounds))
	for r.sent.Len() > 0 && (!r.sent.At(0).stands() || r.sent.At(0).sent <= overdue) {
		if r.sent.At(0).stands() && now >= r.roundAt {
			r.rounds++
			r.roundAt = now.Add(r.path.backoff(r.rounds))
		}
		r.requeue()
	}
	for r.away < maxQuestions && r.unsent.Len() > 0 {
		a := r.unsent.Pop()
		if !a.stands() {
			continue
		}
		q := a.question
		q.tries++
		q.send(q.tries - 1)
		if a.stands() {
			a.sent, q.away = now, true
			r.away++
			r.sent.Push(a)
		}
	}
	if r.sent.Len() == 0 {
		return mono.Never
	}
	return r.sent.At(0).sent.Add(r.path.backoff(r.rounds))
}
