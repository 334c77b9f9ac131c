package quorum

import (
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
)

// This file keeps a connector's outcomes through a stop of every node, when no leader is left
// to take a report. The node writes its reports to its own journal, and sends them once it is back.

// startPatience is how long a node that has just started waits for others that may bring reports.
const startPatience = 5 * time.Second

// Stopping reports whether Stop has been called.
func (m *Machine) Stopping() bool { return m.stopping }

// windDown is called in each turn of a node that is stopping. From the first on, no call starts.
func (c *calls) windDown() {
	if c.leader != nil && !c.resigned {
		for s := range c.m.state.streams.All() {
			if s.led.calling != nil {
				c.caller.Resign(s.led.calling)
			}
		}
	}
	c.resigned = true
	if c.saved || c.caller.Running() {
		return
	}
	c.saved = true
	l, all := &c.m.log, slices.Clone(c.former)
	if c.leader != nil {
		for s := range c.m.state.streams.All() {
			if s.led.ownsCalls {
				all = append(all, &formerCalls{id: s.id, term: c.leader.term, calling: s.led.calling})
			}
		}
	}
	for _, f := range all {
		c.eachReport(f, func(r *callReport) { l.write(r.appendTo(append(l.batch.Begin(), recordReport))) })
	}
}

// start takes up the reports of earlier runs. One that is out of date is soon forgotten.
func (c *calls) start() {
	type key struct {
		id   wire.StreamID
		term uint64
	}
	found := map[key]*formerCalls{}
	for _, r := range c.m.log.reports {
		f := found[key{r.id, r.term}]
		if f == nil {
			f = &formerCalls{id: r.id, term: r.term}
			found[key{r.id, r.term}], c.former = f, append(c.former, f)
		}
		f.saved = append(f.saved, r)
	}
	c.m.log.reports = nil
}

// awaitsStarter reports whether a voter may be starting along with this node.
func (c *calls) awaitsStarter() bool {
	m := c.m
	return m.now.Sub(m.born) < startPatience && slices.ContainsFunc(m.state.roster, func(s rosterEntry) bool {
		return s.voter && s.id != m.log.hard.id && m.peers.Get(s.name) == nil
	})
}
