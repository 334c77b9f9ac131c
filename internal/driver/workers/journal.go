package workers

import (
	"fmt"

	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
)

// OpenJournal restores the machine from the journal in dir, and returns the streams
// that were in use. The loop must not be running yet.
func (s *Server) OpenJournal(dir journal.Dir) ([]*receiver.Stream, error) {
	j, err := disk.Open(dir, disk.Options{Format: receiver.JournalOptions,
		Restore: disk.Replay(s.machine.Restore), Batch: &s.machine.Batch, Wake: s.loop.Kick})
	if disk.Damaged(err) {
		return nil, fmt.Errorf("%w; to start without it, move %s away: every stream then ends, and its requests in flight are unknown", err, dir.Path())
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
	s.machine.Durable(s.journal.Durable())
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
		return fmt.Errorf("the upstream stopped, since it cannot write its journal: %w", err)
	}
	return nil
}
