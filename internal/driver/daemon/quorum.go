package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

func runQuorumNode(ctx context.Context, cfg *config.Config, self config.Node, opts NodeOptions) error {
	if opts.Connector.Valid() {
		return errors.New("a quorum has no connector: use a pair, or run the handler as an upstream")
	}
	l, err := loop.New(loop.Options{Config: cfg, Logger: opts.Logger, Patient: true, Node: self.Address,
		Hear: []wire.Audience{wire.Control, wire.Requests, wire.Confirms},
		Send: []wire.Audience{wire.Control, wire.Forwards, wire.Responses}})
	if err != nil {
		return err
	}
	m := quorum.New(l.Env, quorum.Options{Name: opts.Name, Started: time.Now(), Processor: opts.Processor})
	log, err := recoverLog(m)
	if err != nil {
		l.Close()
		return err
	}
	opts.Logger.Info().Str("last_stop", string(log.LastStop())).Str("standing", string(m.Standing())).Msg("opened the log")

	n := &quorumPart{Machine: m, nodeBase: newNodeBase(l, m.Relay), pages: make(chan *quorum.Page, 1)}
	n.writer = journal.NewWriter(log, func(durable journal.Number, err error) {
		n.durable.Store(uint64(durable))
		n.afterDisk(err)
	})
	var reading sync.WaitGroup
	reading.Go(func() { n.readPages(log.NewReader()) })

	s := newService(l, m.Member, n, opts.Logger)
	s.http, n.service = opts.HTTP, s
	err = s.run(ctx, n.farewell(m.Stop, 2*cfg.Failover.BackupMisses))
	close(n.pages)
	reading.Wait()
	if n.failure() != nil {
		_ = n.writer.Abandon() // Its error, if any, is that failure.
		return n.failure()
	}
	return errors.Join(err, n.writer.Close(m.Batch()))
}

func recoverLog(m *quorum.Machine) (*journal.Log, error) {
	dir, err := journal.OpenDir(m.Config.StateDir(m.Name), "log")
	if errors.Is(err, journal.ErrLocked) {
		return nil, fmt.Errorf("%w; most likely %s is running already", err, m.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set state in %s's section of the file to a directory that it may write", err, m.Name)
	}
	log, err := journal.Open(dir, quorum.JournalOptions)
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
		return nil, fmt.Errorf("%w, then run `member remove %s` and `member add`", err, m.Name)
	}
	if err != nil {
		return nil, err
	}
	if err := m.Recover(log); err != nil {
		return nil, errors.Join(err, log.Abandon())
	}
	return log, nil
}

// A quorumPart never waits for the disk: one goroutine writes its log, and
// another reads it back.
type quorumPart struct {
	*quorum.Machine
	nodeBase
	service *service

	writer  *journal.Writer
	durable atomic.Uint64
	pages   chan *quorum.Page // The machine asks for one at a time.
	paged   atomic.Pointer[quorum.Page]
	diskErr atomic.Pointer[error]
}

func (n *quorumPart) readPages(from *journal.Reader) {
	defer from.Close()
	for p := range n.pages {
		err := p.Read(from)
		if err == nil {
			n.paged.Store(p)
		}
		n.afterDisk(err)
	}
}

func (n *quorumPart) afterDisk(err error) {
	if err != nil {
		n.diskErr.CompareAndSwap(nil, new(fmt.Errorf("the node stopped, since it cannot use its log: %w", err)))
	}
	n.loop.Kick()
}

// failure returns why the node cannot go on, or nil.
func (n *quorumPart) failure() error {
	if err := n.diskErr.Load(); err != nil {
		return *err
	}
	return n.Err()
}

func (n *quorumPart) Advance(now mono.Time) mono.Time {
	n.Durable(journal.Number(n.durable.Load()))
	if p := n.paged.Swap(nil); p != nil {
		n.Paged(p)
	}
	next := n.Machine.Advance(now)
	if err := n.failure(); err != nil {
		n.service.fail(err)
		return mono.Never
	}
	n.writer.Submit(n.Batch()) // If the queue is full, the next sync brings another turn.
	if p := n.NextPage(); p != nil {
		n.pages <- p
	}
	n.noteStopped(n.Stopped())
	return next
}

func (n *quorumPart) status(s *report.Member) {
	n.Status(s)
	n.describeRelay(s)
	s.Standby, s.Quorum.BacklogLimit = n.Standby(), n.Config.Quorum.BacklogBytes
	c := n.Counts()
	s.Counters["dropped_malformed"] += c.Malformed
	s.Counters["snapshots_restored"], s.Counters["streams_reopened"] = c.Restored, c.Reopened
	s.Counters["log_pages_read"], s.Counters["log_runs_moved"] = c.Pages, c.Moved
	countRepairs(s.Counters, "upstream_", c.Upstream)
}

func (n *quorumPart) command(r *admin.Request) (err error) {
	switch r.Op {
	case admin.OpSwitchover:
		err = n.Switchover()
	case admin.OpAddMember:
		var node config.Node
		node, err = config.ParseNode(r.Node, r.Address)
		if err == nil {
			err = n.AddMember(node)
		}
	case admin.OpRemoveMember:
		err = n.RemoveMember(r.Node)
	default:
		err = unknownCommand(r.Op)
	}
	if errors.Is(err, quorum.ErrChanging) {
		return admin.ErrBusy
	}
	return err
}
