package load

import (
	"runtime/metrics"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const maxLatency = time.Minute

// An Interval is what a load process saw between two marks.
type Interval struct {
	Elapsed   time.Duration
	PerStream []int64       // It counts each stream's replies.
	Gap       time.Duration // This is the longest wait between replies that ended in the interval.
	Silence   time.Duration // The interval ended this long after the last reply.
	Allocs    uint64
	Latency   []byte // It encodes an HDR histogram of nanoseconds since the intended send time.
}

// NewHistogram returns an empty histogram of the kind in an [Interval].
func NewHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(100, int64(maxLatency), 3) }

type recorder struct {
	origin  time.Time
	streams int

	mu             sync.Mutex
	began, replied time.Duration
	gap            time.Duration
	allocs         uint64
	perStream      []int64
	latency        *hdrhistogram.Histogram
}

func newRecorder(streams int) *recorder {
	return &recorder{origin: time.Now(), streams: streams, perStream: make([]int64, streams), latency: NewHistogram()}
}

func (r *recorder) now() time.Duration { return time.Since(r.origin) }

// record counts replies that have just arrived, given when each request was due.
func (r *recorder) record(stream int, dues []time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	r.gap, r.replied = max(r.gap, now-r.replied), now
	r.perStream[stream] += int64(len(dues))
	for _, due := range dues {
		_ = r.latency.RecordValue(int64(min(now-due, maxLatency))) // The value is in range.
	}
}

// mark ends an interval and begins the next. The histogram is encoded outside
// the lock, or every mark would show as a stall.
func (r *recorder) mark() (Interval, error) {
	latency, perStream := NewHistogram(), make([]int64, r.streams)
	allocs := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}, {Name: "/gc/heap/tiny/allocs:objects"}}
	metrics.Read(allocs)
	total := allocs[0].Value.Uint64() + allocs[1].Value.Uint64()

	r.mu.Lock()
	now := r.now()
	iv := Interval{Elapsed: now - r.began, PerStream: r.perStream, Gap: r.gap, Silence: now - r.replied, Allocs: total - r.allocs}
	latency, r.latency = r.latency, latency
	r.began, r.gap, r.allocs, r.perStream = now, 0, total, perStream
	r.mu.Unlock()

	var err error
	iv.Latency, err = latency.Encode(hdrhistogram.V2CompressedEncodingCookieBase)
	return iv, err
}
