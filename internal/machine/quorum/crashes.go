package quorum

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

const (
	// A suspect waits at random, up to this long for each of its crashes, so that the
	// suspects of other streams are not always in flight with it.
	pausePerCrash = 200 * time.Millisecond
	longestPause  = 2 * time.Second
	// blameAfter is how many crashes single a request out. The first two may be a neighbour's doing.
	blameAfter = 3
)

// A crashWatch finds the request that keeps crashing the upstream. Requests that were
// in flight at two restarts are delivered one at a time, so the innocent get their
// answers and the count of the guilty one rises. A new leader counts afresh.
type crashWatch struct {
	inFlightThrough wire.Seq // Requests up to here have been in flight at a restart.
	singlyThrough   wire.Seq // Requests up to here go one at a time.

	suspect  wire.Seq // This was the first request without an answer at the last restart.
	crashes  int      // The suspect was unanswered at so many restarts.
	resumeAt mono.Time
}

// onUpstreamSender notices a restart by any datagram, since an upstream that crashes
// at once may never answer a probe.
func (l *leader) onUpstreamSender(from wire.Sender) {
	// The last process but one is remembered so that its late datagrams count for nothing.
	if from == l.upstreamRuns[0] || from == l.upstreamRuns[1] {
		return
	}
	restarted := l.upstreamRuns[0] != wire.Sender{}
	l.upstreamRuns = [2]wire.Sender{from, l.upstreamRuns[0]}
	if !restarted {
		return
	}
	for s := range l.m.state.streams.All() {
		if s.led.linked() {
			l.onRestart(s.led)
		}
	}
}

func (l *leader) onRestart(s *leaderStream) {
	first := s.firstUnanswered()
	if s.offered >= first && s.end.Peek() == nil {
		s.suspect, s.crashes = first, s.crashCount()+1
		again := first <= s.inFlightThrough
		s.inFlightThrough = max(s.inFlightThrough, s.offered)
		if again {
			pause := min(time.Duration(s.crashes)*pausePerCrash, longestPause)
			s.singlyThrough, s.resumeAt = s.inFlightThrough, l.m.now.Add(time.Duration(l.m.Rand.Int64N(int64(pause))))
		}
	}
	s.offered = 0
	s.end.Offer(0)
	l.notify(s)
}

func (s *leaderStream) firstUnanswered() wire.Seq { return later(s.acked, s.answered()).Outcomes + 1 }

// crashCount returns how many restarts have found the stream's first unanswered request in flight.
func (s *leaderStream) crashCount() int {
	if s.suspect != s.firstUnanswered() {
		return 0
	}
	return s.crashes
}

// limitSuspects lowers the last request that may go, while some are under suspicion.
func (l *leader) limitSuspects(s *leaderStream, limit wire.Seq) wire.Seq {
	switch first := s.firstUnanswered(); {
	case first > s.singlyThrough:
		return limit
	case first == s.suspect && l.m.now < s.resumeAt:
		l.wait(s)
		return 0
	default:
		return min(limit, first)
	}
}
