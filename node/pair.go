package node

import (
	"context"

	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/machine/assembly"
	"github.com/understudy-ha/understudy/internal/machine/pair"
	"github.com/understudy-ha/understudy/internal/mono"
	"github.com/understudy-ha/understudy/internal/report"
)

// A pairNode is the shell of one node of a pair.
type pairNode struct {
	*shell
	machines  *assembly.Pair
	connector *connector
}

func runPair(ctx context.Context, s *shell) error {
	c, err := newConnector(s.cfg, &s.opts)
	if err != nil {
		return err
	}
	defer c.close()
	if err := s.openLoop(assembly.PairAudiences, ""); err != nil {
		return err
	}
	n := &pairNode{shell: s, connector: c}
	defer s.startWatching()()
	n.machines = assembly.NewPair(s.loop.Env, mono.Now(),
		assembly.PairOptions{Options: s.assemblyOptions(), Connector: c.on(s.loop)})
	s.node = &n.machines.Node
	if err := c.start(n.machines); err != nil {
		s.loop.Close()
		return err
	}
	return s.run(ctx, n, s.beats(4*s.cfg.Failover.PrimaryMisses)+pair.StartGrace+c.stopTime())
}

func (n *pairNode) Advance(now mono.Time) mono.Time {
	next := n.connector.advance(now, n.shell.Advance)
	n.loop.Overhear(!n.machines.Pair.Primary(), n.machines.NeedsResponses())
	return next
}

func (n *pairNode) Status(s *report.Member) {
	n.shell.Status(s)
	n.connector.describe(s)
	countRepairs(s.Counters, "upstream_", n.node.Relay.Counts().Back)
}

func (n *pairNode) Command(r *admin.Request) (admin.Reply, error) {
	if r.Op == admin.OpPromote {
		return admin.Reply{}, n.machines.Pair.Promote()
	}
	if r.Op == admin.OpAudit && r.Audit != nil && n.connector != nil && n.connector.fix != nil {
		return n.connector.fix.audit(*r.Audit), nil
	}
	return n.shell.Command(r)
}

// Err is always nil, because a pair's node can serve without its disk.
func (*pairNode) Err() error { return nil }
