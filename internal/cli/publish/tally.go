package publish

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/understudy-ha/understudy/terminal"
)

// Summary is how a run went. The rate and the latencies are those of replies.
type Summary struct {
	Sent      uint64 `json:"sent"`
	Replied   uint64 `json:"replied"`
	Rejected  uint64 `json:"rejected"`
	Unknown   uint64 `json:"unknown"`
	PerSecond int64  `json:"per_second"`
	P50       int64  `json:"p50_us"`
	P99       int64  `json:"p99_us"`
	P999      int64  `json:"p999_us"`
	// MaxGap is the longest that any stream waited for its next outcome while it
	// had a request in flight.
	MaxGap float64 `json:"max_gap_ms"`
}

func (s Summary) settled() uint64 { return s.Replied + s.Rejected + s.Unknown }

// InFlight returns how many requests have no outcome yet.
func (s Summary) InFlight() uint64 { return s.Sent - s.settled() }

const longestLatency = 24 * time.Hour

type tally struct {
	mu          sync.Mutex
	total       Summary
	first, last time.Duration // These are the times of the first send and the last outcome.
	gap         time.Duration
	latency     *hdrhistogram.Histogram // It counts in microseconds.
}

func newTally() *tally {
	return &tally{latency: hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

func (t *tally) sent(b batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total.Sent == 0 {
		t.first = b.sentAt
	}
	t.total.Sent += uint64(b.count)
}

// settle counts outcomes that came together after a gap. The first took latency,
// and each of the others was due a step later than the one before.
func (t *tally) settle(outcomes []terminal.Result, now, latency, step, gap time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last, t.gap = max(t.last, now), max(t.gap, gap)
	for _, res := range outcomes {
		switch res.Kind {
		case terminal.Replied, terminal.Accepted:
			t.total.Replied++
			_ = t.latency.RecordValue(min(max(latency, 0), longestLatency).Microseconds()) // It is in range.
		case terminal.Rejected:
			t.total.Rejected++
		default:
			t.total.Unknown++
		}
		latency -= step
	}
}

// waited counts a gap that no outcome ended.
func (t *tally) waited(gap time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gap = max(t.gap, gap)
}

// counts is a summary without the latencies, which take a while to work out.
func (t *tally) counts() Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.total
	if t.last > t.first {
		s.PerSecond = int64(float64(s.Replied)/(t.last-t.first).Seconds() + 0.5)
	}
	s.MaxGap = float64(t.gap.Microseconds()) / 1000
	return s
}

func (t *tally) summary() Summary {
	s := t.counts()
	t.mu.Lock()
	defer t.mu.Unlock()
	s.P50, s.P99, s.P999 = t.latency.ValueAtPercentile(50), t.latency.ValueAtPercentile(99), t.latency.ValueAtPercentile(99.9)
	return s
}
