// Package trace is a bounded record of where requests have been. It holds no
// body, and of a caller's key only a hash.
//
// Requests are recorded as ranges of a stream's numbers, and a range grows for a
// while before the next begins. So a busy stream costs a few entries a second.
package trace

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// capacity is the number of ranges, and of keys, that a log remembers.
	capacity = 1 << 16
	// grain is how long a range grows, and so how exact its times are.
	grain = 20 * time.Millisecond
	// maxSightings bounds the requests found for one key.
	maxSightings = 8
)

// Stage is a point on a request's way.
type Stage uint8

// These are the stages. The three outcomes follow the order of wire.AnswerKind.
const (
	Received Stage = iota
	Forwarded
	Delivered
	Replied
	Rejected
	Unknown
	Acknowledged

	stages = iota
)

func (s Stage) String() string {
	return [stages]string{"received", "forwarded", "delivered", "replied", "rejected", "unknown", "acknowledged"}[s]
}

// Outcome returns the stage of an answer that is not an event.
func Outcome(kind wire.AnswerKind) Stage { return Replied + Stage(min(kind, wire.Unknown)) }

// A Trail is one stream's handle on a log.
type Trail struct {
	Stream   wire.StreamID
	Terminal string
	First    wire.Seq       // A named stream continues its name's count here. It is zero if none is known.
	latest   [stages]uint64 // For each stage, this is Log.marked just after its last mark.
}

// A mark says that the requests in [from, to] reached a stage between two times.
type mark struct {
	stream      wire.StreamID
	terminal    string
	continues   wire.Seq // It is the trail's First.
	from, to    wire.Seq
	first, last mono.Time
	stage       Stage
}

type keyed struct {
	hash   uint64
	stream wire.StreamID
	seq    wire.Seq
}

// A Log overwrites its oldest entries. A nil one records nothing.
type Log struct {
	marks         [capacity]mark
	keys          [capacity]keyed
	marked, keyed uint64 // So many marks and keys have ever been recorded.
}

// Mark records that the requests in (after, to] have reached a stage.
func (l *Log) Mark(now mono.Time, t *Trail, stage Stage, after, to wire.Seq) {
	if l == nil || to <= after {
		return
	}
	if n := t.latest[stage]; n > 0 && l.marked-n < capacity {
		if m := &l.marks[(n-1)%capacity]; m.to == after && now.Sub(m.first) < grain {
			m.to, m.last, m.continues = to, now, t.First
			return
		}
	}
	l.marks[l.marked%capacity] = mark{t.Stream, t.Terminal, t.First, after + 1, to, now, now, stage}
	l.marked++
	t.latest[stage] = l.marked
}

// Key records the caller's key of a request, if it has one.
func (l *Log) Key(t *Trail, seq wire.Seq, key []byte) {
	if l != nil && len(key) > 0 {
		l.keys[l.keyed%capacity] = keyed{xxhash.Sum64(key), t.Stream, seq}
		l.keyed++
	}
}

// Find returns what the log holds on the requests that q names, newest first.
// The wall time is that of now. Numbers are those on the wire. A named stream is
// reported even if the request is not known, so that the asker can convert them.
func (l *Log) Find(q report.Query, now mono.Time, wall time.Time) (found []report.Sighting) {
	if l == nil {
		return nil
	}
	for _, k := range l.resolve(q) {
		s := report.Sighting{Stream: k.stream, Seq: uint64(k.seq), Steps: []report.Step{}}
		var seen [stages]bool
		for n := l.marked - min(l.marked, capacity); n < l.marked; n++ {
			m := &l.marks[n%capacity]
			if m.stream != k.stream {
				continue
			}
			s.First = max(s.First, uint64(m.continues))
			if m.from <= k.seq && k.seq <= m.to && !seen[m.stage] {
				s.Terminal, seen[m.stage] = m.terminal, true
				s.Steps = append(s.Steps, report.Step{Stage: m.stage.String(), Time: wall.Add(m.first.Sub(now)), Within: m.last.Sub(m.first)})
			}
		}
		slices.SortFunc(s.Steps, func(a, b report.Step) int { return Order(a.Stage) - Order(b.Stage) })
		if len(s.Steps) > 0 || len(q.Key) > 0 || s.First > 0 {
			found = append(found, s)
		}
	}
	return found
}

// Order returns the place of a stage's name on a request's way.
func Order(name string) int {
	s := Received
	for s < stages && s.String() != name {
		s++
	}
	return int(s)
}

func (l *Log) resolve(q report.Query) (requests []keyed) {
	if len(q.Key) == 0 {
		return []keyed{{stream: q.Stream, seq: wire.Seq(q.Seq)}}
	}
	hash := xxhash.Sum64(q.Key)
	for n := l.keyed; n > l.keyed-min(l.keyed, capacity) && len(requests) < maxSightings; n-- {
		if k := l.keys[(n-1)%capacity]; k.hash == hash && !slices.Contains(requests, k) {
			requests = append(requests, k)
		}
	}
	return requests
}
