package node

import (
	"errors"
	"sync"
	"time"

	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/panics"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/snapfile"
)

// serviceTime is how long one turn of the loop runs the service, give or take a call.
const serviceTime = time.Millisecond

// checkService makes sure that the program and the file agree.
func checkService(s *shell) error {
	switch wanted, given := s.cfg.Upstream.Service, s.opts.Service != nil; {
	case wanted && !given:
		return errors.New("the file has upstream.service, and this program has no service: run your own program, which passes one to node.Main")
	case given && !wanted:
		return errors.New("this program has a service, which the file does not ask for: make one with `understudy init --service`")
	}
	return nil
}

// replicaOptions opens what a quorum's node needs unless its upstream is a process.
func (n *quorumNode) replicaOptions() (quorum.ReplicaOptions, error) {
	if n.cfg.Upstream.IsProcess() {
		return quorum.ReplicaOptions{}, nil
	}
	dir, err := daemon.OpenState(n.cfg, n.self.Name, quorum.SnapshotDir)
	if err != nil {
		return quorum.ReplicaOptions{}, err
	}
	n.jobs.snapshots, n.snapshotDir = snapfile.New(dir), dir
	if err := refuseIfOutvoted(dir); err != nil {
		return quorum.ReplicaOptions{}, err
	}
	reporter := panics.NewReporter(n.opts.Logger)
	onPanic := func(value any) {
		if event := reporter.Event(value); event != nil {
			go event.Msg("the service panicked") // A log that blocks must not stop the loop.
		}
	}
	return quorum.ReplicaOptions{
		Options:   replica.Options{Service: n.opts.Service, OnPanic: onPanic},
		Caller:    n.connector.inQuorum(n.loop),
		Snapshots: n.jobs.snapshots,
		Overdue:   func(since mono.Time) bool { return mono.Now().Sub(since) > serviceTime },
	}, nil
}

// jobs runs the machine's slow work, each on a goroutine of its own.
type jobs struct {
	snapshots *snapfile.Store // It is nil without a replica, and then there are no jobs.
	running   sync.WaitGroup
	finished  chan *quorum.Job
}

// maxJobs is more than the machine ever has under way.
const maxJobs = 8

func (j *jobs) collect(m *quorum.Machine) {
	for len(j.finished) > 0 {
		m.Finished(<-j.finished)
	}
}

func (j *jobs) start(m *quorum.Machine, wake func()) {
	for job := m.NextJob(); job != nil; job = m.NextJob() {
		j.running.Go(func() {
			job.Run()
			j.finished <- job
			wake()
		})
	}
}

// close cuts the jobs short. The loop must have stopped.
func (j *jobs) close() {
	if j.snapshots != nil {
		j.snapshots.Stop()
		j.running.Wait()
		_ = j.snapshots.Close() // Every snapshot that counts has been synced.
	}
}
