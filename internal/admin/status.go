package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// stragglers is how long Status waits for the rest once one member has answered.
const stragglers = 200 * time.Millisecond

// Status asks every member, and sums their answers up.
func (c *Client) Status(ctx context.Context) (report.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cfg := c.loop.Env.Config
	names := memberNames(cfg)
	replies := make(chan *report.Member)
	for _, name := range names {
		go func() {
			reply, _ := c.Ask(ctx, name, Request{Op: OpStatus})
			replies <- reply.Status
		}()
	}
	answers := map[string]report.Member{}
	for range names {
		if m := <-replies; m != nil {
			if answers[m.Name] = *m; len(answers) == 1 {
				defer time.AfterFunc(stragglers, cancel).Stop()
			}
		}
	}
	if len(answers) == 0 {
		return report.Cluster{}, c.noAnswer("any member")
	}
	return summarise(cfg, answers), nil
}

func memberNames(cfg *config.Config) (names []string) {
	for _, n := range cfg.Nodes {
		names = append(names, n.Name)
	}
	for _, a := range cfg.Arbiters {
		names = append(names, a.Name)
	}
	return names
}

func summarise(cfg *config.Config, answers map[string]report.Member) report.Cluster {
	c := report.Cluster{Problems: []string{}, History: []report.Swap{}, Upstream: report.Upstream{Address: cfg.Upstream.String()}}
	for i, name := range memberNames(cfg) {
		m, answered := answers[name]
		if !answered {
			m = report.Member{Name: name, Role: report.Unknown}
		}
		c.History, m.History = append(c.History, m.History...), nil
		c.Epoch = max(c.Epoch, m.Epoch)
		if i >= len(cfg.Nodes) {
			m.Weight = cfg.Arbiters[i-len(cfg.Nodes)].Weight
			c.Arbiters = append(c.Arbiters, m)
			continue
		}
		m.Node = cmp.Or(m.Node, &report.Node{})
		c.Nodes = append(c.Nodes, m)
		c.Upstream.Up = c.Upstream.Up || m.Upstream
	}
	// Each member remembers what it saw. The earliest sighting of a swap stands for it.
	slices.SortFunc(c.History, func(a, b report.Swap) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Primary, b.Primary), a.Time.Compare(b.Time))
	})
	c.History = slices.CompactFunc(c.History, func(a, b report.Swap) bool { return a.Epoch == b.Epoch && a.Primary == b.Primary })
	sumKeys(&c)
	judge(&c)
	return c
}

func judge(c *report.Cluster) {
	problem := func(format string, names ...any) { c.Problems = append(c.Problems, fmt.Sprintf(format, names...)) }
	var primary *report.Member
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if n.Role == report.Primary {
			if primary != nil {
				problem("both %s and %s claim to be primary", primary.Name, n.Name)
			}
			if primary == nil || n.Epoch > primary.Epoch {
				primary = n
			}
		}
		switch {
		case !n.Up:
			problem("node %s does not answer", n.Name)
		case n.Role == report.Starting:
			problem("node %s is starting", n.Name)
		case !n.Upstream:
			problem("node %s cannot reach the upstream", n.Name)
		case n.Drained:
			problem("node %s is drained", n.Name)
		case n.Following == nil:
			problem("node %s follows no arbiter", n.Name)
		}
	}
	for _, a := range c.Arbiters {
		if !a.Up {
			problem("arbiter %s does not answer", a.Name)
		}
	}
	judgeSettings(c, primary)
	c.Health = report.OK
	if len(c.Problems) > 0 {
		c.Health = report.Degraded
	}
	if primary == nil {
		problem("no node is primary")
	} else {
		c.Primary = &primary.Name
	}
	if primary == nil || !primary.Upstream {
		c.Health = report.Down
	}
}
