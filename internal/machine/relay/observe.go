package relay

import (
	"math/bits"
	"time"

	"github.com/understudy-ha/understudy/internal/container"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// The latency histogram's bounds double, from 16 µs to 34 s.
const (
	firstBound = 16 * time.Microsecond
	bounds     = 22
)

// The marks of a stream that lags are this far apart, or this share of its lag, so
// that their number stays small.
const (
	markEvery = 50 * time.Millisecond
	markShare = 32
)

// The observer follows the streams' cursors for operators. Nothing that the relay
// sends depends on it.
type observer struct {
	// Trace, if set, records where each request has been.
	Trace *trace.Log

	latencies  [bounds + 1]uint64
	latencySum time.Duration
	answeredAt mono.Time // The last outcome came then.
	accounts   container.Table[string, account]
}

// observed is how far the observer has followed one stream.
type observed struct {
	trail                                          trace.Trail
	received, forwarded, confirmed, scanned, acked wire.Seq
	receivedAt                                     mono.Time
	claims                                         bool // Its first request claims a name.
	// The sample is the oldest request that is timed. Only a stream that lags has later
	// ones, which keep its lag known when the sample ends.
	sample    mark
	later     container.FIFO[mark]
	sampledAt mono.Time
}

// A mark says that the requests up to seq had arrived by then.
type mark struct {
	seq wire.Seq
	at  mono.Time
}

func (r *Relay) observe(now mono.Time, s *stream) {
	o, acked := &s.observed, s.header.Acked
	if o.trail.Stream != s.header.Stream {
		*o = observed{trail: trace.Trail{Stream: s.header.Stream, Terminal: s.terminal.Name}, acked: acked.Outcomes}
	}
	if have, after := s.requests.Have(), max(o.received, s.requests.Base()); have > after {
		r.Trace.Mark(now, &o.trail, trace.Received, after, have)
		r.observeKeys(s, after, have)
		o.markIfLagging(now)
		o.received, o.receivedAt = have, now
	}
	if r.primary() && s.passed > o.forwarded {
		r.Trace.Mark(now, &o.trail, trace.Forwarded, max(o.forwarded, o.confirmed, acked.Outcomes), s.passed)
		o.forwarded = s.passed
	}
	if o.scanned < acked.Answers() {
		o.scanned, o.confirmed = acked.Answers(), acked.Outcomes
	}
	if o.scanned < s.scanned {
		r.observeOutcomes(now, s)
	}
	r.Trace.Mark(now, &o.trail, trace.Acknowledged, o.acked, acked.Outcomes)
	o.acked = acked.Outcomes
	r.endSamples(now, s)
}

// markIfLagging is called before newer requests are counted as received.
func (o *observed) markIfLagging(now mono.Time) {
	if o.sample.seq == 0 || now.Sub(o.sampledAt) < max(markEvery, now.Sub(o.sample.at)/markShare) {
		return
	}
	o.sampledAt = now
	if o.received > o.sample.seq {
		o.later.Push(mark{o.received, o.receivedAt})
	}
}

// endSamples counts the samples that have their outcomes, and picks the next.
func (r *Relay) endSamples(now mono.Time, s *stream) {
	o := &s.observed
	for o.sample.seq != 0 && o.sample.seq <= s.confirmed {
		took := now.Sub(o.sample.at)
		r.latencies[min(bits.Len64(uint64(max(took-1, 0)/firstBound)), bounds)]++
		r.latencySum += took
		o.sample = mark{}
		if o.later.Len() > 0 {
			o.sample = o.later.Pop()
		}
	}
	if o.sample.seq == 0 && o.received > s.confirmed {
		o.sample, o.sampledAt = mark{o.received, o.receivedAt}, now
	}
}

func (r *Relay) observeKeys(s *stream, after, to wire.Seq) {
	var q wire.Request
	for seq := after + 1; seq <= to; seq++ {
		if item := s.requests.Item(seq); item[0] != byte(wire.Run) && q.Decode(item) {
			r.Trace.Key(&s.observed.trail, seq, q.Key)
			s.observed.claims = s.observed.claims || q.Kind == wire.Claim
		}
	}
}

// observeOutcomes marks each run of outcomes of one kind.
func (r *Relay) observeOutcomes(now mono.Time, s *stream) {
	o := &s.observed
	run, after := wire.Replied, o.confirmed
	for o.scanned < s.scanned {
		o.scanned++
		kind := wire.KindOf(s.answers.Item(o.scanned))
		if kind == wire.Event || kind == wire.Inherited { // Neither settles a request of this stream.
			continue
		}
		if o.scanned == 1 && o.claims && kind == wire.Replied {
			var claimed wire.Claimed
			if claimed.Decode(s.answers.Item(1)[1:]) {
				o.trail.First = claimed.Next
			}
		}
		if kind != run {
			r.Trace.Mark(now, &o.trail, trace.Outcome(run), after, o.confirmed)
			run, after = kind, o.confirmed
		}
		o.confirmed++
		r.answeredAt = now
	}
	r.Trace.Mark(now, &o.trail, trace.Outcome(run), after, o.confirmed)
}

// Latency returns the histogram of the sampled requests.
func (r *Relay) Latency() *report.Latency {
	l := &report.Latency{Counts: append([]uint64(nil), r.latencies[:]...), Sum: r.latencySum.Seconds()}
	for i := range bounds {
		l.Bounds = append(l.Bounds, float64(firstBound<<i)/float64(time.Second))
	}
	return l
}

// Find returns what the relay remembers of the requests that q names, and the
// queue that each is in now. The wall time is that of now.
func (r *Relay) Find(q report.Query, now mono.Time, wall time.Time) []report.Sighting {
	found := r.Trace.Find(q, now, wall)
	for i := range found {
		s := r.streams.Get(found[i].Stream)
		if s == nil {
			continue
		}
		switch c, seq := r.cursors(s), wire.Seq(found[i].Seq); {
		case seq <= c.Acked || seq > c.Received:
		case seq <= c.Confirmed:
			found[i].Queue = "confirmed"
		case seq <= c.Sent:
			found[i].Queue = "sent"
		default:
			found[i].Queue = "pending"
		}
	}
	return found
}
