package quorum

import (
	"github.com/understudy-ha/understudy/internal/machine/relay"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
)

// halting applies a halt or a block to what has been accepted already; the relay
// applies it to the rest. A terminal that waits for its outcomes is told of a
// rejection, as in a pair. All other requests stay in the backlog.
type halting struct {
	rules   *settings.Snapshot
	behind  bool // The node may not have heard of a halt yet.
	anyStop bool // Some terminal may be stopped.
}

// applySettings serves every stream again if a halt or a block may have changed.
func (l *leader) applySettings(rules *settings.Snapshot, behind bool) {
	if rules == l.rules && behind == l.behind {
		return
	}
	_, halted := rules.Halted()
	blocked, _, _ := rules.Counts()
	was := l.anyStop
	l.halting = halting{rules, behind, halted || blocked > 0 || behind}
	if was || l.anyStop {
		l.notifyAll()
	}
}

// stopOf reports whether the settings stop a stream's requests, and what to reject
// them with. Without a reason they wait.
func (l *leader) stopOf(s *leaderStream) (with rejection, stopped bool) {
	if !l.anyStop {
		return rejection{}, false
	}
	cause, reason := relay.StopReason(l.rules, string(s.terminal))
	if l.behind || s.handOver || s.detaching {
		return rejection{}, reason != "" || l.behind
	}
	return rejection{cause, []byte(reason)}, reason != ""
}

// passStop returns the last loaded request that may go while the stream is stopped.
// If the upstream holds a request already, it ignores the rejection that replaces it.
func (l *leader) passStop(s *leaderStream, with rejection) wire.Seq {
	ring, q := &s.end.Requests, &l.request
	s.passesStop = max(s.passesStop, ring.Base())
	for s.passesStop < ring.Have() {
		seq := s.passesStop + 1
		if r, _ := s.runOf(seq); !r.exempt && q.Decode(ring.Item(seq)) && (q.Kind == wire.Run || q.Kind.TakesName() && with.cause == wire.CauseBlock) {
			if !with.set() {
				break
			}
			*q = wire.Request{Kind: wire.Reject, Cause: with.cause, Use: q.Use, Key: q.Key}
			l.head = q.AppendHead(l.head[:0])
			ring.Set(seq, l.head, with.reason)
		}
		s.passesStop = seq
	}
	return s.passesStop
}
