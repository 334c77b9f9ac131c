package relay

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
)

const (
	// burstAllowance is how much unused allowance a limited terminal keeps.
	burstAllowance = 100 * time.Millisecond
	// releaseEvery spares a high limit a wake-up for every request.
	releaseEvery = time.Millisecond
)

// A admission is what the settings say about one terminal name, looked up when they
// change. All processes and streams of that name share it.
type admission struct {
	name      string
	terminals int

	open     bool          // None of the next three applies.
	held     bool          // Requests wait.
	reason   []byte        // If not nil, requests are rejected.
	interval time.Duration // Between requests; zero without a limit.
	due      mono.Time     // When the limit lets the next one go.

	waiting container.FIFO[*stream] // They take turns. Evicted ones are skipped.
	busy    bool                    // In Relay.busy.
}

// ApplySettings makes the relay follow the settings. While hold is set it forwards no
// request that a halt would stop. A call that changes nothing is cheap.
func (r *Relay) ApplySettings(now mono.Time, s *settings.Snapshot, hold bool) {
	if s == r.settings && hold == r.hold {
		return
	}
	r.settings, r.hold = s, hold
	changed := false
	for g := range r.admissions.All() {
		was := *g
		r.lookUp(g)
		g.due = min(g.due, now.Add(g.interval))
		changed = changed || g.held != was.held || g.interval != was.interval || (g.reason == nil) != (was.reason == nil)
	}
	if changed {
		r.reconsider(now)
	}
}

func (r *Relay) reconsider(now mono.Time) {
	if r.primary() {
		for s := range r.streams.All() {
			r.recall(s)
			r.forward(now, s)
		}
	}
}

func (r *Relay) lookUp(g *admission) {
	g.reason, g.interval, g.held = nil, 0, r.hold
	if why, halted := r.settings.Halted(); halted {
		g.reason = []byte(settings.Explain(settings.HaltText, why))
	} else if why, blocked := r.settings.Blocked(g.name); blocked {
		g.reason = []byte(settings.Explain(settings.BlockText, why))
	}
	if g.reason != nil && (r.opts.Delay || r.hold) {
		g.reason, g.held = nil, true
	}
	if rate, limited := r.settings.Rate(g.name); limited {
		g.interval = (time.Second + time.Duration(rate) - 1) / time.Duration(rate)
	}
	g.open = !g.held && g.reason == nil && g.interval == 0
}

func (r *Relay) admissionFor(name string) *admission {
	g := r.admissions.Get(name)
	if g == nil {
		g = &admission{name: name}
		r.lookUp(g)
		r.admissions.Add(name, g)
	}
	g.terminals++
	return g
}

// sweepAdmissions keeps a gate while it is in debt, so that reconnecting gains nothing.
func (r *Relay) sweepAdmissions(now mono.Time) {
	for g := range r.admissions.All() {
		if g.terminals == 0 && g.due <= now.Add(-burstAllowance) {
			r.admissions.Remove(g.name)
		}
	}
}

// take uses up the allowance for one request, if there is any.
func (g *admission) take(now mono.Time) bool {
	if g.due > now {
		return false
	}
	g.due = max(g.due, now.Add(-burstAllowance)).Add(g.interval)
	return true
}

// wait queues a stream for its turn under the limit.
func (r *Relay) wait(s *stream) {
	g := s.terminal.admission
	if !s.waiting {
		s.waiting = true
		g.waiting.Push(s)
	}
	if !g.busy {
		g.busy = true
		r.busy.Push(g)
	}
}

// release lets waiting streams go, a request each in turn, as far as the limits
// allow. It returns when it must next be called.
func (r *Relay) release(now mono.Time) mono.Time {
	next := mono.Never
	for range r.busy.Len() {
		g := r.busy.Pop()
		for g.waiting.Len() > 0 && g.due <= now {
			s := g.waiting.Pop()
			s.waiting = false
			if !s.evicted {
				s.released = true
				r.forward(now, s)
				s.released = false
			}
		}
		g.busy = g.waiting.Len() > 0
		if g.busy {
			r.busy.Push(g)
			next = min(next, max(g.due, now.Add(releaseEvery)))
		}
	}
	return next
}
