package node

import (
	"context"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
	"github.com/understudy-ha/understudy/internal/driver/host"
	"github.com/understudy-ha/understudy/internal/driver/loop"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/trace"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
	"github.com/understudy-ha/understudy/internal/wire"
)

// A shell is what the nodes of a pair and of a quorum have in common. Each of those
// embeds one, and adds what makes it a daemon.Part.
type shell struct {
	cfg  *config.Config
	self config.Node
	opts Options
	host host.Host

	loop    *loop.Loop
	node    *assembly.Node
	roles   roleListeners
	names   nameJobs
	peers   *peerWatch
	stopped chan struct{} // It gets a value once a stop's transfer of the role has ended.
}

// openLoop takes a quorum's node's own address, or zero in a pair.
func (s *shell) openLoop(audiences assembly.Audiences, quorumNode string) (err error) {
	s.loop, err = s.host.NewLoop(loop.Options{Config: s.cfg, Logger: s.opts.Logger, Patient: true,
		Hear: audiences.Hear, Send: audiences.Send, Node: quorumNode})
	return err
}

func (s *shell) assemblyOptions() assembly.Options {
	return assembly.Options{Name: s.self.Name, Version: report.Version(), Started: time.Now(), Host: s.loop,
		Processor: s.opts.Processor.adapt(s.opts.Logger), Trace: new(trace.Log), WatchPort: s.peers.port}
}

// run drives part until ctx ends, and closes the loop. A primary then has up to
// stopTime to hand its role over.
func (s *shell) run(ctx context.Context, part daemon.Part, stopTime time.Duration) error {
	s.stopped = make(chan struct{}, 1)
	service, err := daemon.Open(ctx, daemon.Options{Loop: s.loop, Member: s.node.Member, Part: part,
		Logger: s.opts.Logger, Ready: s.opts.Ready, Metrics: s.opts.Metrics})
	if err != nil {
		return err
	}
	defer service.Close()
	// A second process under this name must not undo what the hook did for the first.
	if service.Joins() {
		s.roles.start(s.cfg, s.opts)
	}
	err = service.Run(ctx, func() { s.stop(stopTime) })
	s.roles.stop(service.Status().Epoch)
	return err
}

// stop waits for the node to have stopped, unless it is offline and so stands still.
func (s *shell) stop(limit time.Duration) {
	s.loop.Lock()
	s.node.Core.Stop()
	s.loop.Unlock()
	s.loop.Kick()
	for deadline := time.Now().Add(limit); time.Now().Before(deadline) && s.loop.Offline() == nil; {
		select {
		case <-s.stopped:
			return
		case <-time.After(s.beats(1)):
		}
	}
}

func (s *shell) beats(n int) time.Duration { return time.Duration(n) * s.cfg.Failover.Beat }

func (s *shell) Receive(now mono.Time, d *wire.Datagram) { s.node.Receive(now, d) }

func (s *shell) Advance(now mono.Time) mono.Time {
	next := s.node.Advance(now)
	s.peers.watch(s.node.Core.Watch())
	if s.node.Core.Stopped() && len(s.stopped) == 0 {
		s.stopped <- struct{}{}
	}
	return next
}

func (s *shell) Observe(e report.Event) {
	if e.Kind == report.KindRole {
		s.roles.tell(e)
	}
}

func (s *shell) Command(r *admin.Request) (admin.Reply, error) {
	switch {
	case r.Op == admin.OpSwitchover:
		return admin.Reply{}, s.node.Core.Switchover()
	case r.Op == admin.OpNames, r.Op == admin.OpDeleteName:
		reply, err := s.names.command(s.cfg, r)
		return admin.Reply{Backlog: reply}, err
	case r.Op == admin.OpTrace && r.Query != nil:
		return admin.Reply{Sightings: s.node.Relay.Find(*r.Query, mono.Now(), time.Now())}, nil
	}
	return admin.Reply{}, daemon.UnknownCommand(r.Op)
}
