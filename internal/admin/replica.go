package admin

import (
	"slices"
	"strings"

	"github.com/understudy-ha/understudy/internal/report"
)

// judgeReplicas names the nodes whose outcomes differ, each pair once, and those that cannot write a snapshot.
func judgeReplicas(c *report.Cluster) {
	named := map[[2]string]bool{}
	for _, n := range c.Nodes {
		r := n.Replica()
		if r == nil {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(r.DiffersFrom), func(other string) bool { return named[[2]string{other, n.Name}] })
		for _, other := range others {
			named[[2]string{n.Name, other}] = true
		}
		if len(others) > 0 {
			addProblem(c, "node %s has had other outcomes than %s: the service is not deterministic, or they run different releases of it, or a host is faulty",
				n.Name, strings.Join(others, " and "))
		}
		if r.SnapshotError != "" {
			addProblem(c, "node %s cannot write a snapshot, so its log grows: %s", n.Name, r.SnapshotError)
		}
	}
}
