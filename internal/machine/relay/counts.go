package relay

import (
	"time"

	"github.com/understudy-ha/understudy/internal/wire"
	"github.com/understudy-ha/understudy/queues"
)

// Counts is what a relay has done since it started, and what it holds.
type Counts struct {
	Requests    uint64
	Confirmed   uint64
	Rejected    uint64 // The processor, a halt or a block rejected them.
	Malformed   uint64
	Evicted     uint64 // So many streams were dropped to make room for others.
	Front, Back queues.Stats

	Streams   int
	Bytes     int
	RoundTrip time.Duration // It is measured to the upstream.
}

// Counts returns the relay's totals.
func (r *Relay) Counts() Counts {
	c := r.counts
	for t := range r.terminals.All() {
		c.Requests += t.Requests
		c.Front.Add(t.path.Stats)
	}
	c.Back, c.RoundTrip = r.upstream.Stats, r.upstream.RoundTrip()
	c.Streams, c.Bytes = r.streams.Len(), r.requests.Used()+r.answers.Used()
	return c
}

// AtShare lists the terminals that hold all that they may of the relay's memory.
func (r *Relay) AtShare() []wire.AtShare {
	return append(r.requests.AllAtShare(wire.LimitRequestBytes), r.answers.AllAtShare(wire.LimitAnswerBytes)...)
}

// A Terminal is one running terminal process, as a node sees it.
type Terminal struct {
	Name     string
	Streams  int
	Requests uint64
}

// Depths sums the three queues over all streams.
func (r *Relay) Depths() (d wire.Depths) {
	for s := range r.streams.All() {
		r.cursors(s).AddTo(&d)
	}
	return d
}

func (r *Relay) cursors(s *stream) queues.Cursors {
	c := queues.Cursors{Acked: s.header.Acked.Outcomes, Confirmed: s.confirmed, Received: s.requests.Have()}
	// To a backup, all that it has heard may have been sent.
	c.Sent = c.Received
	if r.primary() {
		c.Sent = min(s.sent(), c.Received)
	}
	return c
}
