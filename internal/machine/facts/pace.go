package facts

import (
	"time"

	"github.com/understudy-ha/understudy/internal/mono"
)

// A sync costs as much as several requests, and nobody waits for a fact's. So a busy
// node gathers its facts, while a quiet one still writes each at once.
const (
	syncEvery = 20 * time.Millisecond
	// syncBurst is how many syncs a node that has been quiet may make without a pause.
	syncBurst = 32
	// worthASync is the size of a batch that never waits.
	worthASync = 1 << 20
)

// Due reports whether the driver should submit Batch now. If not, it returns when to ask again.
func (s *Store) Due(now mono.Time) (due bool, next mono.Time) {
	if s.Batch.Empty() {
		return false, mono.Never
	}
	// A compaction takes one step for each sync, so the pace would draw it out.
	if s.Batch.Size() >= worthASync || !s.log.copying.ended() {
		return true, mono.Never
	}
	if now < s.syncAt {
		return false, s.syncAt
	}
	s.syncAt = max(s.syncAt, now.Add(-syncBurst*syncEvery)).Add(syncEvery)
	return true, mono.Never
}

// Hurry lets the facts so far leave for the peer with the next Advance, without lingering.
func (s *Store) Hurry(now mono.Time) {
	if s.offerAt != mono.Never {
		s.offerAt = now
	}
}
