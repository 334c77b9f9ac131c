package workers

import (
	"fmt"
	"math"

	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/wire"
)

// OpenJournal restores the machine from the journal in dir, and returns the streams
// that were in use. The loop must not be running yet.
func (s *Server) OpenJournal(dir journal.Dir) ([]*receiver.Stream, error) {
	j, err := disk.Open(dir, disk.Options{Format: receiver.JournalOptions,
		Restore: disk.Replay(s.machine.Restore), Batch: &s.machine.Batch, Wake: s.loop.Kick})
	if disk.Damaged(err) {
		return nil, fmt.Errorf("%w; to start without it, move %s away and then run `understudy accept`: every stream then ends, its requests in flight are unknown, and names and idempotency keys are forgotten", err, dir.Path())
	}
	if err != nil {
		return nil, err
	}
	s.journal = j
	restored := s.machine.Restored()
	s.opts.Logger.Info().Str("last_stop", string(j.LastStop())).Int("streams", len(restored)).Msg("opened the journal")
	return restored, nil
}

// advance advances the machine, and its journal if it has one.
func (s *Server) advance(now mono.Time) mono.Time {
	if s.journal == nil {
		return s.machine.Advance(now)
	}
	durable := s.journal.Durable()
	s.machine.Durable(durable)
	s.endSyncs(durable, nil)
	next := s.machine.Advance(now)
	s.journal.Submit()
	return next
}

// CloseJournal records a clean stop, or returns why the journal failed. The loop
// must have stopped.
func (s *Server) CloseJournal() error {
	s.loop.Lock()
	defer s.loop.Unlock()
	s.stopped = true
	if s.journal == nil {
		return nil
	}
	s.machine.Stop()
	if err := s.journal.Close(); err != nil {
		s.endSyncs(math.MaxInt64, fmt.Errorf("%w: %w", ErrStopped, err))
		return fmt.Errorf("the upstream stopped, since it cannot write its journal: %w", err)
	}
	s.endSyncs(math.MaxInt64, nil)
	return nil
}

// logVerdict writes off the loop, which a log that blocks must not stop.
func (s *Server) logVerdict() {
	was := s.verdict
	s.verdict = s.machine.Verdict()
	switch {
	case s.verdict == was:
	case s.verdict == wire.JournalReplaced:
		go func() { s.opts.Logger.Error().Msg(wire.JournalReplacedText) }()
	case was == wire.JournalReplaced:
		go func() { s.opts.Logger.Info().Msg("an operator has accepted the loss of the journal") }()
	}
}
