package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/disk"
	"github.com/understudy-ha/understudy/internal/driver/wiretap"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// A quorumNode is the shell of one node of a quorum. It never waits for the disk:
// one goroutine writes its log, and another reads it back.
type quorumNode struct {
	*shell
	machine   *quorum.Machine
	log       *disk.Journal
	pages     chan *quorum.Page // The machine asks for one at a time.
	paged     atomic.Pointer[quorum.Page]
	expects   bool // The last turn sent something that will be answered. The loop's turns guard it.
	leads     atomic.Bool
	taps      wiretap.Recorder
	jobs      jobs
	connector *connector

	snapshotDir journal.Dir // It is nil without a replica. The jobs close it.
}

func runQuorum(ctx context.Context, s *shell) error {
	c, err := newConnector(s.cfg, &s.opts)
	if err != nil {
		return err
	}
	defer c.close()
	if err := s.openLoop(assembly.QuorumAudiences, s.self.Name); err != nil {
		return err
	}
	defer s.startWatching()()
	n := &quorumNode{shell: s, connector: c, pages: make(chan *quorum.Page, 1), jobs: jobs{finished: make(chan *quorum.Job, maxJobs)}}
	defer n.jobs.close()
	if err := n.open(); err != nil {
		s.loop.Close()
		return err
	}
	c.startWorkers()
	s.loop.AfterSend = func() bool { return n.expects }

	var reading sync.WaitGroup
	reading.Go(n.readPages)
	err = s.run(ctx, n, s.beats(2*s.cfg.Failover.BackupMisses)+c.stopTime())
	close(n.pages)
	reading.Wait()
	if failure := n.Err(); failure != nil {
		n.log.Abandon()
		if errors.Is(failure, quorum.ErrOutvoted) {
			return markOutvoted(n.snapshotDir, failure)
		}
		return failure
	}
	return errors.Join(err, n.log.Close())
}

// earlierLog returns a directory in which the node, when it was started in another
// way, may have left a log. A service cannot look into what root made by hand, so
// a directory that is closed to it counts too.
func earlierLog(cfg *config.Config, name string) string {
	own, _ := os.Stat(cfg.StateDir(name)) // It may not exist yet.
	for _, dir := range cfg.OtherStateDirs(name) {
		if other, err := os.Stat(dir); err == nil && os.SameFile(own, other) {
			continue
		}
		if _, err := os.Stat(filepath.Join(dir, quorum.LogDir)); err == nil || errors.Is(err, fs.ErrPermission) {
			return dir
		}
	}
	return ""
}

// open makes the machines, and has them read the log.
func (n *quorumNode) open() error {
	replica, err := n.replicaOptions()
	if err != nil {
		return err
	}
	machines := assembly.NewQuorum(n.loop.Env, mono.Now(), assembly.QuorumOptions{Options: n.assemblyOptions(), EarlierLog: earlierLog(n.cfg, n.self.Name), Replica: replica})
	n.node, n.machine = &machines.Node, machines.Quorum
	m := n.machine
	dir, err := daemon.OpenState(n.cfg, n.self.Name, quorum.LogDir)
	if err != nil {
		return err
	}
	n.log, err = disk.Open(dir, disk.Options{Format: quorum.JournalOptions, Restore: m.Recover, Batch: m.Batch(), Wake: n.onSync})
	if disk.Damaged(err) {
		return fmt.Errorf("%w, then run `member remove %s` and `member add`", err, n.self.Name)
	}
	if err != nil {
		return err
	}
	n.opts.Logger.Info().Str("last_stop", string(n.log.LastStop())).Str("standing", string(m.Standing())).Msg("opened the log")
	return nil
}

// onSync runs on the goroutine that writes the log. A follower has only an acknowledgement
// to send, and does that here, which saves waking the loop. Each sync needs entries that the
// loop has read, so these turns cannot count beats for long while it stands still.
func (n *quorumNode) onSync() {
	if n.leads.Load() {
		n.loop.Kick()
	} else {
		n.loop.Flush()
	}
}

func (n *quorumNode) wake() { n.loop.Kick() }

func (n *quorumNode) readPages() {
	reader := n.log.NewReader()
	defer reader.Close()
	for p := range n.pages {
		if err := p.Read(reader); err != nil {
			n.log.Fail(err)
			continue
		}
		n.paged.Store(p)
		n.loop.Kick()
	}
}

func (n *quorumNode) Err() error {
	if err := n.log.Err(); err != nil {
		return fmt.Errorf("the node stopped, since it cannot use its log: %w", err)
	}
	return n.machine.Err()
}

func (n *quorumNode) Advance(now mono.Time) mono.Time {
	m := n.machine
	m.Durable(n.log.Durable())
	if p := n.paged.Swap(nil); p != nil {
		m.Paged(p)
	}
	n.jobs.collect(m)
	next := min(n.shell.Advance(now), n.connector.afterQuorum(now, m.Primary() && !m.Stopping()))
	n.recordResponses(now)
	if n.Err() != nil {
		return mono.Never
	}
	n.leads.Store(m.Primary())
	n.expects = m.ExpectsAnswer()
	if m.BatchDue() {
		n.log.Submit()
	}
	if p := m.NextPage(); p != nil {
		n.pages <- p
	}
	n.jobs.start(m, n.wake)
	return next
}

func (n *quorumNode) Status(s *report.Member) {
	n.shell.Status(s)
	addAtShare(s.Node, n.machine.AtShare())
	s.Quorum.BacklogLimit = n.cfg.Quorum.BacklogBytes
	if r := n.machine.Replica(); r != nil {
		addAtShare(s.Node, r.AtShare())
		s.IdempotencyKeys = describeKeys(r.Keys())
	}
	n.connector.count(s.Counters)
	c := n.machine.Counts()
	s.Counters["snapshots_saved"], s.Counters["snapshots_fetched"] = c.Saved, c.Fetched
	s.Counters["dropped_malformed"] += c.Malformed
	s.Counters["snapshots_restored"], s.Counters["streams_reopened"] = c.Restored, c.Reopened
	s.Counters["log_pages_read"], s.Counters["log_runs_moved"] = c.Pages, c.Moved
	countRepairs(s.Counters, "upstream_", c.Upstream)
}

func (n *quorumNode) Command(r *admin.Request) (reply admin.Reply, err error) {
	switch r.Op {
	case admin.OpAddMember:
		err = n.addMember(r.Node, r.Address)
	case admin.OpRemoveMember:
		err = n.machine.RemoveMember(r.Node)
	case admin.OpRecover:
		err = n.machine.Refound()
	case admin.OpBacklog, admin.OpRead, admin.OpSetAside, admin.OpDeadLetters, admin.OpRetry, admin.OpDiscard:
		reply.Backlog, err = n.backlogCommand(r.Op, r.Backlog)
	case admin.OpTap:
		reply.Tap, err = n.tapCommand(r.Tap)
	case admin.OpPromote:
		err = n.machine.Promote()
	case admin.OpAccept:
		err = n.machine.Accept()
	default:
		reply, err = n.shell.Command(r)
	}
	if errors.Is(err, quorum.ErrChanging) || errors.Is(err, quorum.ErrPending) {
		err = admin.ErrBusy
	}
	return reply, err
}

func (n *quorumNode) addMember(name, address string) error {
	added, err := config.ParseNode(name, address)
	if err != nil {
		return err
	}
	if !added.Address.IsValid() { // This runs on the loop, which must not wait for a resolver.
		return fmt.Errorf("%s has no IP address: whoever adds a member resolves its name", address)
	}
	return n.machine.AddMember(added)
}
