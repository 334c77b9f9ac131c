package daemon

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/member"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// Both leave a reply within member.MaxReply even if JSON escapes every byte.
const (
	pageItems     = 16
	changesLength = 8
)

// store is the disk and the operators' side of the member's settings.
type store struct {
	journal *disk.Journal // It is nil if another process has locked the journal.
	locked  error         // It is set if another process has the journal.
	failed  error         // It is the journal's failure, once the loop has seen that.

	writes  map[settings.WriteID]*member.Command
	changes []report.Change
}

// OpenState opens the directory of one of a member's journals. Its errors say what to do.
func OpenState(cfg *config.Config, member, name string) (journal.Dir, error) {
	dir, err := host.Of(cfg).OpenDir(cfg.StateDir(member), name)
	switch {
	case errors.Is(err, journal.ErrLocked):
		return nil, fmt.Errorf("%w; most likely %s is running already", err, member)
	case err != nil:
		return nil, fmt.Errorf("%w; set state in %s's section of the file to a directory that it may write", err, member)
	}
	return dir, nil
}

func (s *Service) openStore() error {
	m, st := s.member, &s.store
	open := func() (journal.Dir, error) { return OpenState(m.Config, m.Name, settings.Dir) }
	dir, err := open()
	if errors.Is(err, journal.ErrLocked) {
		st.locked = err
		return nil
	}
	if err != nil {
		return err
	}
	st.journal, err = disk.OpenReplica(dir, open, disk.Options{Format: settings.JournalOptions(),
		Restore: disk.Replay(m.Settings.Restore), Batch: &m.Stored.Batch, Wake: s.loop.Kick})
	if err != nil {
		return fmt.Errorf("cannot read the settings: %w; if the other members are well, move that directory away and this one will copy theirs", err)
	}
	st.writes = map[settings.WriteID]*member.Command{}
	if reason, halted := m.Settings.Snapshot().Halted(); halted {
		s.log.Warn().Str("reason", reason).Msg(settings.HaltText)
	}
	return nil
}

// closeStore runs after the loop has ended.
func (s *Service) closeStore() {
	if st := &s.store; st.journal != nil {
		if err := st.journal.Close(); err != nil && st.failed == nil {
			s.log.Error().Err(err).Msg("closing the settings")
		}
	}
}

// awaitRival stands in for the part while another process has our journal. That
// is most likely one with our name, and saying hello brings out its address.
func (s *Service) awaitRival(now mono.Time) mono.Time {
	m := s.member
	if m.Beat(now) {
		m.Hello()
	}
	if m.Beats() > uint64(m.Config.Failover.BackupMisses) {
		s.fail(s.store.locked)
	}
	return m.NextBeat()
}

func (s *Service) noteSyncs(now mono.Time) {
	m, st := s.member, &s.store
	m.Settings.Durable(now, st.journal.Durable(), &m.Stored)
	if err := st.journal.Err(); err != nil && st.failed == nil {
		st.failed = err
		m.Events.Push(report.Event{Kind: report.KindStoreFailed, Member: m.Name, Reason: st.failed.Error()})
	}
}

func (s *Service) flushStore() {
	out, st := &s.member.Stored, &s.store
	st.journal.Submit()
	for _, r := range out.Results {
		if command := st.writes[r.ID]; command != nil { // No operator awaits the member's own writes.
			s.answer(command, admin.Reply{}, r.Err)
		}
		delete(st.writes, r.ID)
	}
	for _, v := range out.Changes {
		c := report.Change{Time: time.Now(), Key: v.Key, Value: v.Value, Deleted: v.Deleted, Via: v.Via}
		st.changes = append(st.changes[max(len(st.changes)+1-changesLength, 0):], c)
		// Catching up on thousands of keys must leave room for a change of role.
		if len(s.unlogged) < cap(s.unlogged)/2 {
			s.record(report.Event{Kind: report.KindSetting, Member: v.Via, Change: &c})
		} else {
			s.lostEvents++
		}
	}
	out.Results, out.Changes = nil, nil
}

func (s *Service) getSetting(key string) (reply admin.Reply) {
	if item, ok := s.member.Settings.Lookup(key); ok {
		reply.Items = []settings.Item{item}
	}
	reply.Unfit = s.store.failed != nil || !s.member.HearsMajority()
	return reply
}

func (s *Service) listSettings(from settings.Mark) (reply admin.Reply) {
	reply.Items, reply.Next = s.member.Settings.Page(from, pageItems)
	return reply
}

// startWrite leaves the command to be answered when the write ends, unless it is refused.
func (s *Service) startWrite(now mono.Time, command *member.Command, request *admin.Request) {
	id, err := s.write(now, request)
	if err != nil {
		s.answer(command, admin.Reply{}, err)
		return
	}
	s.store.writes[id] = command
}

func (s *Service) write(now mono.Time, request *admin.Request) (settings.WriteID, error) {
	switch m := s.member; {
	case s.store.failed != nil:
		return 0, fmt.Errorf("%s cannot store settings (%w); write through another member", m.Name, s.store.failed)
	case request.Op == admin.OpDelete:
		return m.Settings.Delete(now, time.Now(), request.Setting, &m.Stored)
	default:
		return m.Set(now, time.Now(), request.Setting, request.Value)
	}
}

func (s *Service) settingsStatus() *report.Settings {
	rules := s.member.Settings.Snapshot()
	status := &report.Settings{Changes: slices.Clone(s.store.changes)}
	if s.store.failed != nil {
		status.Error = s.store.failed.Error()
	}
	status.HaltReason, status.Halted = rules.Halted()
	status.Blocked, status.Limited, status.App = rules.Counts()
	return status
}
