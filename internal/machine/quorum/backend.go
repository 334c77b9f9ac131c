package quorum

import (
	"errors"
	"fmt"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/machine/receiver"
	"github.com/understudy-ha/understudy/internal/machine/replica"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/snapfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A backend is where a quorum's requests are settled, as every node sees it: in an upstream
// process (upstream.go), or in a replica on each node (replay.go). A quorum keeps the
// kind that it was founded with.
type backend interface {
	kind() backendKind
	// start is called once the log has been read.
	start() error
	// advance follows each change of the log, and returns when it must next be called.
	advance() mono.Time
	onBeat()
	// announce goes before each heartbeat, and probe after it.
	announce(*heartbeat)
	probe()
	onHeartbeat(p *peer)
	onMessage(from *peer, message []byte) (ok bool)

	// served returns the last entry that has had all its effects on this node.
	served() uint64
	// keptThrough returns the last entry that the backend will not need again.
	keptThrough() uint64
	// matchesLog reports whether this node's log is all that the backend needs to go on.
	matchesLog() bool
	// idle reports whether the node could stop without making an outcome unknown.
	idle() bool
	describe(*report.Member)

	// lead is called on becoming leader.
	lead(*leader) destination
}

// A destination is the backend as the leader sees it.
type destination interface {
	// admits reports whether a terminal can have had the answers that it acknowledges.
	admits(s *leaderStream, acked wire.Acked) bool
	// takes reports whether more of a stream's requests should be accepted now.
	takes(s *leaderStream) bool
	// admitClaim sees a stream's first request before it is proposed, and reports whether it may be.
	admitClaim(s *leaderStream, first []byte) bool
	// onClose takes a terminal's close, with its last acknowledgement.
	onClose(s *leaderStream, acked wire.Acked)
	// onProposed is told that more have been added to the next entry.
	onProposed(s *leaderStream)
	// serve delivers what it can, and gives the terminal its answers.
	serve(s *leaderStream)
	// end is told that a stream's end is committed.
	end(s *leaderStream)
	// begin is called once the leader has taken up the streams that it found.
	begin()
	// stamp adds what goes before each entry's requests, and reports whether that alone is worth an entry.
	stamp() (due bool)
	// close is called on losing the role.
	close()
}

// An answerReader goes through the answers that a destination has for one stream.
type answerReader interface {
	// Read counts the answers that have been read.
	Read() wire.Acked
	// Peek returns the next answer, or nil, and Next also counts it as read.
	Peek() []byte
	Next() []byte
}

// A backendKind is stored in the state.
type backendKind uint8

const (
	inUpstream backendKind = iota
	inService
	inConnector
)

func (k backendKind) String() string {
	return [...]string{"an upstream process (upstream.address)", "a service (upstream.service)", "a connector (upstream.url)"}[k]
}

// These hold the log and a replica's snapshots, in a state directory.
const (
	LogDir      = "log"
	SnapshotDir = "snapshots"
)

// ErrOutvoted is why a node stops whose replica has come to differ from a majority's.
var ErrOutvoted = errors.New("this node is outvoted")

// ReplicaOptions are what a node needs unless its upstream is a process of its own.
type ReplicaOptions struct {
	replica.Options
	// Caller dispatches a connector's calls. The driver advances it after the node.
	Caller *receiver.Caller
	// Snapshots is used only by Recover and by jobs.
	Snapshots *snapfile.Store
	// Overdue reports whether the turn that began at the given time has run the service for long enough.
	Overdue func(since mono.Time) bool
}

func newBackend(m *Machine, upstream config.Upstream, opts ReplicaOptions) backend {
	switch {
	case upstream.Service:
		return newReplay(m, opts, hosted{})
	case upstream.URL != nil:
		return newReplay(m, opts, newCalls(m, opts.Caller))
	}
	return remote{m}
}

// checkBackend stops a node that would do something else with the log than the others.
func (m *Machine) checkBackend() {
	if founded, own := m.state.backend, m.backend.kind(); founded != own && m.err == nil {
		m.err = fmt.Errorf("this quorum was founded for %s, and this node's file has %s: correct the file; "+
			"to change over, let the backlog drain, and found a new quorum on empty state directories", founded, own)
	}
}

// A Job is slow work that the machine wants done away from the loop.
type Job struct {
	run  func() error
	done func(error)
	err  error
}

// Run does the job. It may run on any goroutine, and beside other jobs.
func (j *Job) Run() { j.err = j.run() }

func (m *Machine) addJob(run func() error, done func(error)) { m.jobs.Push(&Job{run: run, done: done}) }

// NextJob returns a job for the driver to run, or nil.
func (m *Machine) NextJob() *Job {
	if m.jobs.Len() == 0 {
		return nil
	}
	return m.jobs.Pop()
}

// Finished takes a job that has run.
func (m *Machine) Finished(j *Job) { j.done(j.err) }
