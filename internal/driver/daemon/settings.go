package daemon

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// Both leave an answer within member.MaxAnswer even if JSON escapes every byte.
const (
	pageItems     = 16
	changesLength = 8
)

// store is the disk and the operators' side of the member's settings.
type store struct {
	writer *journal.Writer
	locked error // Another process has the journal.

	durable atomic.Uint64 // Set by the writer.
	failure atomic.Pointer[error]
	failed  error // The failure, once the loop has seen it.

	writes  map[settings.WriteID]*member.Command
	changes []report.Change
}

func (s *service) openStore() error {
	m, st := s.member, &s.store
	dir, err := journal.OpenDir(m.Config.StateDir(m.Name), "settings")
	if errors.Is(err, journal.ErrLocked) {
		st.locked = fmt.Errorf("%w; most likely %s is running already", err, m.Name)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; set state in %s's section of the file to a directory that it may write", err, m.Name)
	}
	log, err := journal.Open(dir, settings.JournalOptions())
	if err == nil {
		if err = log.Replay(m.Settings.Restore); err != nil {
			err = errors.Join(err, log.Abandon())
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read the settings: %w; if the other members are well, move that directory away and this one will copy theirs", err)
	}
	st.writes = map[settings.WriteID]*member.Command{}
	st.writer = journal.NewWriter(log, func(durable journal.Number, err error) {
		st.durable.Store(uint64(durable))
		if err != nil {
			st.failure.Store(&err)
		}
		s.loop.Kick()
	})
	if reason, halted := m.Settings.Snapshot().Halted(); halted {
		s.log.Warn().Str("reason", reason).Msg(settings.HaltText)
	}
	return nil
}

// closeStore runs after the loop has ended.
func (s *service) closeStore() {
	if st := &s.store; st.writer != nil {
		if err := st.writer.Close(&s.member.Stored.Batch); err != nil && st.failed == nil {
			s.log.Error().Err(err).Msg("closing the settings")
		}
	}
}

// awaitRival stands in for the part while another process has our journal. That
// is most likely one with our name, and saying hello brings out its address.
func (s *service) awaitRival(now mono.Time) mono.Time {
	m := s.member
	if m.Beat(now) {
		m.Hello()
	}
	if m.Beats() > uint64(m.Config.Failover.BackupMisses) {
		s.fail(s.store.locked)
	}
	return m.NextBeat()
}

func (s *service) noteSyncs(now mono.Time) {
	m, st := s.member, &s.store
	m.Settings.Durable(now, journal.Number(st.durable.Load()), &m.Stored)
	if err := st.failure.Load(); err != nil && st.failed == nil {
		st.failed = *err
		m.Events.Push(report.Event{Kind: report.KindStoreFailed, Member: m.Name, Reason: st.failed.Error()})
	}
}

func (s *service) flushStore() {
	out, st := &s.member.Stored, &s.store
	if st.failed != nil {
		out.Batch.Cut()
	}
	st.writer.Submit(&out.Batch)
	for _, r := range out.Results {
		s.answer(st.writes[r.ID], refusal(r.Err))
		delete(st.writes, r.ID)
	}
	for _, v := range out.Changes {
		c := report.Change{Time: time.Now(), Key: v.Key, Value: v.Value, Deleted: v.Deleted, Via: v.Via}
		st.changes = append(st.changes[max(len(st.changes)+1-changesLength, 0):], c)
		// Catching up on thousands of keys must leave room for a change of role.
		if len(s.events) < cap(s.events)/2 {
			s.record(report.Event{Kind: report.KindSetting, Member: v.Via, Change: &c})
		} else {
			s.lostEvents++
		}
	}
	out.Results, out.Changes = nil, nil
}

func refusal(err error) (reply admin.Reply) {
	if err != nil {
		reply.Error = err.Error()
	}
	return reply
}

// handleSettings reports whether the ask was about settings. A write is answered
// when it ends.
func (s *service) handleSettings(now mono.Time, ask *member.Command) bool {
	var request admin.Request
	if request.Decode(ask.Body) != nil {
		return false
	}
	var reply admin.Reply
	switch store := s.member.Settings; request.Op {
	case admin.OpSet, admin.OpDelete:
		id, err := s.write(now, request)
		if err == nil {
			s.store.writes[id] = ask
			return true
		}
		reply = refusal(err)
	case admin.OpGet:
		if item, ok := store.Lookup(request.Setting); ok {
			reply.Items = []settings.Item{item}
		}
		reply.Unfit = s.store.failed != nil || !s.member.HearsMajority()
	case admin.OpList:
		reply.Items, reply.Next = store.Page(request.From, pageItems)
	default:
		return false
	}
	s.answer(ask, reply)
	return true
}

func (s *service) write(now mono.Time, request admin.Request) (settings.WriteID, error) {
	switch m := s.member; {
	case s.store.failed != nil:
		return 0, fmt.Errorf("%s cannot store settings (%w); write through another member", m.Name, s.store.failed)
	case request.Op == admin.OpDelete:
		return m.Settings.Delete(now, time.Now(), request.Setting, &m.Stored)
	default:
		return m.Set(now, time.Now(), request.Setting, request.Value)
	}
}

func (s *service) settingsStatus() *report.Settings {
	rules := s.member.Settings.Snapshot()
	status := &report.Settings{Changes: slices.Clone(s.store.changes), Error: refusal(s.store.failed).Error}
	status.HaltReason, status.Halted = rules.Halted()
	status.Blocked, status.Limited, status.App = rules.Counts()
	return status
}

func logChange(log zerolog.Logger, c *report.Change) {
	line := log.Info().Str("event", string(report.KindSetting)).Str("setting", c.Key).Str("via", c.Via)
	if c.Deleted {
		line.Msg("a setting was deleted")
	} else {
		line.Str("value", c.Value).Msg("a setting changed")
	}
}
