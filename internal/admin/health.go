package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// stalledAfter is how many seconds requests may wait, with none answered, before that is a problem.
const stalledAfter = 5

func addProblem(c *report.Cluster, format string, args ...any) {
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
}

// judge fills in the problems, and what follows from them.
func judge(cfg *config.Config, c *report.Cluster) {
	primary := judgePrimaries(c)
	for i := range c.Nodes {
		for _, trouble := range troubles(c, &c.Nodes[i]) {
			addProblem(c, "%s", trouble)
		}
	}
	for _, a := range c.Arbiters {
		if !a.Up {
			addProblem(c, "arbiter %s does not answer", a.Name)
		}
	}
	judgeHearing(c)
	judgeFiles(cfg, c)
	judgeLostState(c)
	judgeQuorum(c, primary)
	judgeReplicas(c)
	judgeSettings(c, primary)
	judgeIdempotencyKeys(c, primary)
	judgeJournal(c, primary)
	if primary == nil {
		addProblem(c, "no node is primary")
	} else {
		c.Primary = &primary.Name
		judgeProgress(cfg, c, primary)
		judgeShares(c, primary)
	}
	c.Failover = forecast(c, primary)
	if !c.Failover.Survived && len(c.Problems) == 0 {
		addProblem(c, "no node is ready to take over")
	}
	switch {
	case primary == nil || !primary.Upstream || slices.Contains(primary.Handicaps, report.DeafToRequests):
		c.Health = report.Down
	case len(c.Problems) > 0:
		c.Health = report.Degraded
	default:
		c.Health = report.OK
	}
}

// judgePrimaries returns the primary with the highest epoch, or nil.
func judgePrimaries(c *report.Cluster) (primary *report.Member) {
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if n.Role != report.Primary {
			continue
		}
		if primary != nil {
			addProblem(c, "both %s and %s claim to be primary", primary.Name, n.Name)
		}
		if primary == nil || n.Epoch > primary.Epoch {
			primary = n
		}
	}
	return primary
}

// troubles returns what is wrong with one node, the gravest first.
func troubles(c *report.Cluster, n *report.Member) (list []string) {
	say := func(text string) { list = append(list, "node "+n.Name+" "+text) }
	switch noVote := judgeVote(c, n); {
	case !n.Up:
		say("does not answer")
	case noVote != "":
		list = append(list, noVote)
	case n.Role == report.Starting:
		say("is starting")
	case n.Replica() != nil && n.Replica().Restoring:
		say("is restoring its state from a snapshot")
	case n.UpstreamFault != "":
		say("cannot get requests served: " + n.UpstreamFault)
	case !n.Upstream:
		say("cannot reach the upstream")
	case n.Drained:
		say("is drained")
	case n.Following == nil && n.Quorum == nil:
		say("follows no arbiter")
	}
	for _, handicap := range n.Handicaps {
		say(string(handicap))
	}
	return list
}

// judgeHearing names the members that answer us, and do not hear each other.
func judgeHearing(c *report.Cluster) {
	check := func(listeners, speakers []report.Member) {
		for _, l := range listeners {
			for _, s := range speakers {
				if l.Up && s.Up && l.Name != s.Name && l.Role != report.Starting && s.Role != report.Starting && !slices.Contains(l.Hears, s.Name) {
					addProblem(c, "%s does not hear %s", l.Name, s.Name)
				}
			}
		}
	}
	check(c.Nodes, slices.Concat(c.Nodes, c.Arbiters))
	check(c.Arbiters, c.Nodes)
}

// judgeProgress looks for requests that go in, and answers that do not or would not come out.
func judgeProgress(cfg *config.Config, c *report.Cluster, primary *report.Member) {
	if primary.Stalled > stalledAfter && primary.Upstream {
		server := "upstream"
		if cfg.Upstream.Service {
			server = "service"
		}
		addProblem(c, "requests wait, and the %s has answered none for %.0f s", server, primary.Stalled)
	}
	way := ""
	if !cfg.IsQuorum() {
		way = fmt.Sprintf(", by unicast or on the response group (%s)", cfg.Network.ResponseGroup)
	}
	for _, n := range c.Nodes {
		if len(n.DeafTerminals) > 0 {
			addProblem(c, "node %s cannot answer %s%s", n.Name, strings.Join(n.DeafTerminals, " or "), way)
		}
	}
}

// forecast says in words whether the loss of the primary would be survived.
func forecast(c *report.Cluster, primary *report.Member) report.Failover {
	if primary == nil {
		return report.Failover{Text: "No node that answers is primary."}
	}
	var spares, reasons []string
	for i := range c.Nodes {
		switch n := &c.Nodes[i]; {
		case n == primary:
		case slices.ContainsFunc(n.DeafTerminals, func(name string) bool { return !slices.Contains(primary.DeafTerminals, name) }):
			reasons = append(reasons, "node "+n.Name+" cannot answer every terminal")
		case n.Standby:
			spares = append(spares, n.Name)
		default:
			reasons = append(reasons, troubles(c, n)...)
		}
	}
	if len(spares) > 0 {
		return report.Failover{Survived: true, Text: fmt.Sprintf("Losing node %s would be survived: node %s would take over.", primary.Name, strings.Join(spares, " or "))}
	}
	why := "no other node is ready to take over"
	if len(c.Members) > 1 {
		why = "the other nodes could not elect one of themselves"
	}
	return report.Failover{Text: fmt.Sprintf("Losing node %s would not be survived: %s.", primary.Name, cmp.Or(strings.Join(reasons, "; "), why))}
}
