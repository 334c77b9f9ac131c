package sim

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"syscall"
	"time"

	"github.com/understudy-ha/understudy/internal/journal"
	"github.com/understudy-ha/understudy/internal/machine"
	"github.com/understudy-ha/understudy/internal/machine/idempotency"
	"github.com/understudy-ha/understudy/internal/machine/quorum"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/test/simdisk"
)

// A backend says where a quorum's requests are settled.
type backend int

const (
	inUpstream backend = iota
	inService
	inConnector
)

// fewKeys is room for about four idempotency keys.
const fewKeys = 900

// RunService plays one seed of a quorum that runs a service.
func RunService(seed uint64, trace io.Writer) (Result, error) { return runWith(inService, seed, trace) }

// RunQuorumConnector plays one seed of a quorum that calls a server.
func RunQuorumConnector(seed uint64, trace io.Writer) (Result, error) {
	return runWith(inConnector, seed, trace)
}

// replicated reports whether the nodes hold replicas. The upstream's host is then idle,
// and stands for a connector's server.
func (w *world) replicated() bool { return w.backend != inUpstream }

func (w *world) planReplicas() {
	p := &w.plan
	p.connector, p.pipelined = w.backend == inConnector, w.backend == inConnector && w.chance(0.4)
	p.named, p.tills = w.chance(0.5), p.connector || w.chance(0.6)
	p.jobs, p.overdue = pick(w, time.Millisecond, 10*time.Millisecond, 100*time.Millisecond), pick(w, 0, 0.1, 0.9)
	if p.connector { // A call takes two commits.
		p.requests = min(p.requests, 60/p.terminals)
	}
}

func (w *world) configureReplicas() {
	w.digests = map[entryID]receiver.Digest{}
	if w.backend == inConnector {
		w.cfg.Upstream.URL = &url.URL{Scheme: "tcp", Host: "server"}
		return
	}
	w.cfg.Upstream.Service = true
	if w.chance(0.4) {
		w.cfg.Limits.IdempotencyBytes = fewKeys
	}
}

// An entryID names an entry for good, even where the end of the log is lost.
type entryID struct{ index, term uint64 }

// replicaHost is what a quorum's node has if it holds a replica.
type replicaHost struct {
	service *model
	caller  *caller

	snapshots   *simdisk.Disk
	snapshotDir journal.Dir

	quirk    int // Once differences are planted, the service replies with it.
	outvoted bool
}

func (n *quorumNode) replicaOptions(env machine.Env) (opts quorum.ReplicaOptions) {
	w := n.w
	if !w.replicated() {
		return opts
	}
	if n.snapshots == nil || n.disk == nil && w.chance(0.8) { // Otherwise they are left over from the last log.
		n.snapshots = simdisk.New(w.rand.Uint64())
	}
	n.snapshots.Inject(0, 0)
	dir, err := n.snapshots.Open()
	if err != nil {
		w.fail("%s cannot open its snapshots: %v", n.name, err)
	}
	n.snapshotDir, opts.Snapshots = dir, snapfile.New(dir)
	opts.Overdue = func(mono.Time) bool {
		overdue := w.chance(w.plan.overdue)
		if overdue {
			w.mark("turn paused")
		}
		return overdue
	}
	opts.OnPanic = func(value any) {
		if value != (modelPanic{}) {
			panic(value)
		}
		w.mark("service panicked")
	}
	if w.backend == inService {
		n.service = newModel(n)
		opts.Service = n.service
	} else {
		n.caller = newCaller(n, env)
		opts.Caller = n.caller.Caller
	}
	return opts
}

// setClock is for a process that is about to start.
func (n *quorumNode) setClock() {
	if w := n.w; w.backend == inService && w.storm && w.operators == nil && w.chance(0.1) {
		n.skew += idempotency.Retention + 3*time.Hour
	}
}

// tendReplica follows each turn.
func (n *quorumNode) tendReplica() {
	w := n.w
	for job := n.quorum.NextJob(); job != nil; job = n.quorum.NextJob() {
		n.after(w.jobTime(), func() { n.runJob(job) })
	}
	index, term, digest := quorum.Served(n.quorum)
	if term == 0 || w.planted {
		return
	}
	at := entryID{index, term}
	if was, known := w.digests[at]; known && was != digest {
		w.fail("after entry %d, the replica of %s differs from another", index, n.name)
	}
	w.digests[at] = digest
}

// jobTime is mostly short after the storm, since a small span makes thousands of jobs of one fetch.
func (w *world) jobTime() time.Duration {
	if w.storm || w.chance(0.05) {
		return w.upTo(w.plan.jobs)
	}
	return w.upTo(time.Millisecond)
}

// runJob leaves time for a crash both before the job and after it.
func (n *quorumNode) runJob(job *quorum.Job) {
	w := n.w
	n.snapshots.Inject(0, 0)
	if w.storm && !w.plan.replacing && w.chance(0.03) {
		n.snapshots.Inject(pick(w, simdisk.PowerCut, simdisk.Kill, simdisk.IOError), w.rand.IntN(8))
	}
	job.Run()
	if _, err := n.snapshotDir.List(); err != nil {
		w.mark("crash in a snapshot's job")
		w.restart(n.host)
		return
	}
	n.after(w.jobTime(), func() { n.quorum.Finished(job) })
}

// excuses reports whether the node has cause to stop, and arranges that.
func (n *quorumNode) excuses(err error) bool {
	switch w := n.w; {
	case errors.Is(err, quorum.ErrOutvoted) && w.planted:
		n.outvoted = true
		n.after(0, func() { n.kill(false) })
	case errors.Is(err, syscall.EIO):
		w.mark("a snapshot could not be stored")
		n.after(0, n.stop)
	default:
		return false
	}
	return true
}

func (n *quorumNode) haltReplica(power bool) {
	if n.snapshots == nil {
		return
	}
	c := n.quorum.Counts()
	n.w.Marks["snapshot saved"] += int(c.Saved)
	n.w.Marks["snapshot fetched"] += int(c.Fetched)
	if power {
		n.snapshots.Crash()
	} else {
		n.snapshots.Kill()
	}
}

// replicaUnsettled is for when all is quiet.
func (n *quorumNode) replicaUnsettled() string {
	if !n.w.replicated() {
		return ""
	}
	q := n.status().Quorum
	if r := q.Replica; r.Restoring || r.Applied != q.Applied || r.AgreedThrough != r.Applied || len(r.DiffersFrom) > 0 {
		return fmt.Sprintf("%s has applied entry %d, and its replica is at %+v", n.name, q.Applied, *r)
	}
	return n.serviceUnsettled()
}

// replicaLeaked is for when every stream has ended. The audit ties the replica's streams to the quorum's.
func (n *quorumNode) replicaLeaked() string {
	switch {
	case n.service != nil:
		return n.service.unclosed()
	case n.caller != nil && (n.caller.Counts().Bytes != 0 || n.caller.Running()):
		return fmt.Sprintf("the connector of %s still holds %+v", n.name, n.caller.Counts())
	}
	return ""
}

// logReplicas helps to find out why a run is stuck.
func (w *world) logReplicas() {
	for _, n := range w.quorum {
		if n.up && w.replicated() {
			s := n.status()
			w.logf("%s is %s and %s, with entry %d applied, a backlog of %d, %+v and %+v", n.name, s.Role, n.quorum.Standing(),
				s.Quorum.Applied, s.Quorum.Backlog, *s.Quorum.Replica, n.quorum.Counts())
		}
	}
}
