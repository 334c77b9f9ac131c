package relay

import (
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

const (
	// burstAllowance is how much unused allowance a limited terminal keeps.
	burstAllowance = 100 * time.Millisecond
	// releaseEvery spares a high limit a wake-up for every request.
	releaseEvery = time.Millisecond
)

// An admission is what the settings say about one terminal name, looked up when they
// change. All processes and streams of that name share it.
type admission struct {
	name      string
	terminals int
	streams   int
	// These are the name's shares of the relay's memory.
	requests, answers *queues.Pool
	blocked           []byte // It is the reason of a block, which alone stops claims too.

	open     bool          // None of the next three applies.
	held     bool          // Requests wait.
	reason   []byte        // If not nil, requests are rejected.
	cause    wire.Cause    // It goes with the reason.
	interval time.Duration // The time between requests is zero without a limit.
	due      mono.Time     // The limit lets the next request go then.

	waiting container.FIFO[*stream] // They take turns. Evicted ones are skipped.
	busy    bool                    // It is in Relay.busy.
}

// ApplySettings makes the relay follow the settings. While hold is set it forwards no
// request that a halt would stop. A call that changes nothing is cheap.
func (r *Relay) ApplySettings(now mono.Time, s *settings.Snapshot, hold bool) {
	if s == r.settings && hold == r.hold {
		return
	}
	r.settings, r.hold = s, hold
	r.evictRevoked()
	changed := false
	for a := range r.admissions.All() {
		was := *a
		r.lookUp(a)
		a.due = min(a.due, now.Add(a.interval))
		changed = changed || a.held != was.held || a.interval != was.interval || (a.reason == nil) != (was.reason == nil) ||
			(a.blocked == nil) != (was.blocked == nil)
	}
	if changed {
		r.reconsider(now)
	}
}

// evictRevoked forgets the streams of revoked keys, with the requests that still wait.
func (r *Relay) evictRevoked() {
	revoked := false
	for t := range r.terminals.All() {
		revoked = revoked || t.Streams > 0 && r.settings.Revoked(t.identity)
	}
	if !revoked {
		return
	}
	for s := range r.streams.All() {
		if r.settings.Revoked(s.terminal.identity) {
			r.evict(s)
		}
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

func (r *Relay) lookUp(a *admission) {
	a.reason, a.blocked, a.interval, a.held = nil, nil, 0, r.hold
	if why, blocked := r.settings.Blocked(a.name); blocked {
		a.blocked = []byte(settings.Explain(settings.BlockText, why))
	}
	// Settings that may be out of date are no ground for a rejection.
	if cause, reason := StopReason(r.settings, a.name); reason != "" && !r.hold {
		a.cause = cause
		r.opts.Policy.stop(a, []byte(reason))
	}
	if rate, limited := r.settings.Rate(a.name); limited {
		a.interval = (time.Second + time.Duration(rate) - 1) / time.Duration(rate)
	}
	a.open = !a.held && a.reason == nil && a.interval == 0
}

// StopReason returns the cause and text of the halt or block that applies to a terminal, if any.
func StopReason(s *settings.Snapshot, terminal string) (wire.Cause, string) {
	if why, halted := s.Halted(); halted {
		return wire.CauseHalt, settings.Explain(settings.HaltText, why)
	}
	if why, blocked := s.Blocked(terminal); blocked {
		return wire.CauseBlock, settings.Explain(settings.BlockText, why)
	}
	return wire.CauseUnstated, ""
}

// Stops reports whether a halt or a block applies to a request that has been
// forwarded, so that a connector does not send it again meanwhile.
func (r *Relay) Stops(terminal string, id wire.StreamID, seq wire.Seq) bool {
	s := r.streams.Get(id)
	_, reason := StopReason(r.settings, terminal)
	return reason != "" && (s == nil || !s.isExempt(seq))
}

func (r *Relay) admissionFor(name string) *admission {
	a := r.admissions.Get(name)
	if a == nil {
		a = &admission{name: name, requests: r.requests.For(name), answers: r.answers.For(name)}
		r.lookUp(a)
		r.admissions.Add(name, a)
	}
	a.terminals++
	return a
}

// sweepAdmissions keeps an admission while it is in debt, so that reconnecting gains nothing.
func (r *Relay) sweepAdmissions(now mono.Time) {
	for a := range r.admissions.All() {
		if a.terminals == 0 && a.due <= now.Add(-burstAllowance) {
			r.admissions.Remove(a.name)
		}
	}
}

// take uses up the allowance for one request, if there is any.
func (a *admission) take(now mono.Time) bool {
	if a.due > now {
		return false
	}
	a.due = max(a.due, now.Add(-burstAllowance)).Add(a.interval)
	return true
}

// wait queues a stream for its turn under the limit.
func (r *Relay) wait(s *stream) {
	a := s.terminal.admission
	if !s.waiting {
		s.waiting = true
		a.waiting.Push(s)
	}
	if !a.busy {
		a.busy = true
		r.busy.Push(a)
	}
}

// release lets waiting streams go, a request each in turn, as far as the limits
// allow. It returns when it must next be called.
func (r *Relay) release(now mono.Time) mono.Time {
	next := mono.Never
	for range r.busy.Len() {
		a := r.busy.Pop()
		for a.waiting.Len() > 0 && a.due <= now {
			s := a.waiting.Pop()
			s.waiting = false
			if !s.evicted {
				s.released = true
				r.forward(now, s)
				s.released = false
			}
		}
		a.busy = a.waiting.Len() > 0
		if a.busy {
			r.busy.Push(a)
			next = min(next, max(a.due, now.Add(releaseEvery)))
		}
	}
	return next
}
