package workers

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
)

// A journalWriter carries a machine's batches to the disk. A nil one does nothing.
type journalWriter struct {
	writer  *journal.Writer
	durable atomic.Uint64
	broken  chan struct{}
	closed  bool
}

// OpenJournal restores the machine from the journal in dir, unless dir is empty,
// and returns the streams that were in use. The loop must not be running yet.
func (s *Server) OpenJournal(dir string) ([]*receiver.Stream, error) {
	if dir == "" {
		return nil, nil
	}
	d, err := journal.OpenDir(dir, "streams")
	if err != nil {
		return nil, err
	}
	log, err := journal.Open(d, receiver.JournalOptions)
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
		return nil, fmt.Errorf("%w; to start without it, move %s away: every stream then ends, and its requests in flight are unknown", err, d.Path())
	}
	if err != nil {
		return nil, err
	}
	if err := log.Replay(s.machine.Restore); err != nil {
		return nil, errors.Join(err, log.Abandon())
	}
	restored := s.machine.Restored()
	s.opts.Logger.Info().Str("last_stop", string(log.LastStop())).Int("streams", len(restored)).Msg("opened the journal")
	k := &journalWriter{broken: make(chan struct{})}
	k.writer = journal.NewWriter(log, func(durable journal.Number, err error) {
		if err != nil {
			close(k.broken)
		}
		k.durable.Store(uint64(durable))
		s.loop.Kick()
	})
	s.journal = k
	return restored, nil
}

// CloseJournal records a clean stop, or returns why the journal failed. The loop
// must have stopped.
func (s *Server) CloseJournal() error {
	s.loop.Lock()
	defer s.loop.Unlock()
	s.stopped = true
	k := s.journal
	if k == nil {
		return nil
	}
	k.closed = true
	s.machine.Stop()
	if err := k.writer.Close(&s.machine.Batch); err != nil {
		return fmt.Errorf("the upstream stopped, since it cannot write its journal: %w", err)
	}
	return nil
}

func (k *journalWriter) before(m *receiver.Machine) {
	if k != nil {
		m.Durable(journal.Number(k.durable.Load()))
	}
}

func (k *journalWriter) after(m *receiver.Machine) {
	if k != nil && !k.closed {
		k.writer.Submit(&m.Batch) // If the queue is full, the next sync brings another turn.
	}
}

func (k *journalWriter) failed() <-chan struct{} {
	if k == nil {
		return nil
	}
	return k.broken
}
