package relay

import (
	"cmp"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	maxAccounts = 4096
	keepAccount = 15 * time.Minute
)

// An account holds the counts of a name's processes that have no streams left,
// so that they do not start again whenever a terminal is idle or restarts.
type account struct {
	report.Terminal
	used mono.Time
}

func (t *terminal) addTo(sum *report.Terminal) {
	stats := &t.path.Stats
	sum.Name = t.Name
	sum.Streams += t.Streams
	sum.Requests += t.Requests
	sum.Gaps += stats.Gaps
	sum.Repeated += stats.Repeated
	sum.Resent += stats.Resent
	sum.Timeouts += stats.Timeouts
}

// settleAccounts runs in the sweep, before terminals with no streams are forgotten.
func (r *Relay) settleAccounts(now mono.Time) {
	for t := range r.terminals.All() {
		a := r.accounts.Get(t.Name)
		if a == nil && t.Streams == 0 && r.accounts.Len() < maxAccounts {
			a = &account{}
			r.accounts.Add(t.Name, a)
		}
		if a == nil {
			continue
		}
		a.used = now
		if t.Streams == 0 {
			t.addTo(&a.Terminal)
		}
	}
	for a := range r.accounts.All() {
		if now.Sub(a.used) > keepAccount {
			r.accounts.Remove(a.Name)
		}
	}
}

// Traffic returns the terminals by name, the most troubled first, and at most
// report.MaxTerminals of them.
func (r *Relay) Traffic(now mono.Time) []report.Terminal {
	list := make([]report.Terminal, 0, r.accounts.Len()+r.terminals.Len())
	index := make(map[string]int, cap(list))
	entry := func(name string) *report.Terminal {
		i, ok := index[name]
		if !ok {
			i, index[name], list = len(list), len(list), append(list, report.Terminal{})
		}
		return &list[i]
	}
	for a := range r.accounts.All() {
		*entry(a.Name) = a.Terminal
	}
	for t := range r.terminals.All() {
		t.addTo(entry(t.Name))
	}
	for s := range r.streams.All() {
		var d wire.Depths
		r.cursors(s).AddTo(&d)
		if d == (wire.Depths{}) {
			continue
		}
		t := entry(s.terminal.Name)
		t.Unconfirmed += d.Pending + d.Sent
		t.Unread += d.Confirmed
		if o := &s.observed; o.sample.seq != 0 {
			t.Lag = max(t.Lag, now.Sub(o.sample.at).Seconds())
		}
	}
	repairs := func(t *report.Terminal) uint64 { return t.Gaps + t.Repeated + t.Resent + t.Timeouts }
	slices.SortFunc(list, func(a, b report.Terminal) int {
		// Lag counts in whole seconds, so that the usual lag does not shuffle the list.
		return cmp.Or(cmp.Compare(int(b.Lag), int(a.Lag)), cmp.Compare(min(b.Streams, 1), min(a.Streams, 1)),
			cmp.Compare(repairs(&b), repairs(&a)), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name))
	})
	return list[:min(len(list), report.MaxTerminals)]
}

// SinceOutcome returns how long ago any request last got its outcome.
func (r *Relay) SinceOutcome(now mono.Time) time.Duration { return now.Sub(r.answeredAt) }
