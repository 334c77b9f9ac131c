package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// stragglers is how long Status waits for the rest once one member has answered.
const stragglers = 200 * time.Millisecond

// Status asks every member, and sums their answers up.
func (c *Client) Status(ctx context.Context) (report.Cluster, error) {
	answers, err := c.survey(ctx, nil)
	if err != nil {
		return report.Cluster{}, err
	}
	return summarise(c.loop.Env.Config, answers), nil
}

// survey asks every member for its status, or only until it has enough. It follows
// the answers to members of a quorum that the file lacks.
func (c *Client) survey(ctx context.Context, enough func(map[string]report.Member) bool) (map[string]report.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cfg := c.loop.Env.Config
	asked, answers, replies := map[string]bool{}, map[string]report.Member{}, make(chan report.Member)
	ask := func(name string) {
		if reply, _ := c.Ask(ctx, name, Request{Op: OpStatus}); reply.Status != nil {
			select {
			case replies <- *reply.Status:
			case <-ctx.Done():
			}
		}
	}
	for {
		members, all := rosterOf(answers), true
		c.reach(members)
		for _, name := range memberNames(cfg, members) {
			if _, answered := answers[name]; !answered {
				all = false
			}
			if !asked[name] {
				asked[name] = true
				go ask(name)
			}
		}
		if all || enough != nil && enough(answers) {
			return answers, nil
		}
		select {
		case m := <-replies:
			answers[m.Name] = m
			if len(answers) == 1 {
				defer time.AfterFunc(stragglers, cancel).Stop()
			}
		case <-ctx.Done():
			if len(answers) == 0 {
				return nil, c.noAnswer("any member")
			}
			return answers, nil
		}
	}
}

func (c *Client) nodeNames(ctx context.Context) ([]string, error) {
	names, err := c.mode.names(ctx)
	return names[:len(names)-len(c.loop.Env.Config.Arbiters)], err
}

// memberNames goes by a quorum's roster, if that is known, and else by the file.
func memberNames(cfg *config.Config, members []report.RosterEntry) (names []string) {
	for _, s := range members {
		names = append(names, s.Name)
	}
	if len(names) > 0 {
		return names
	}
	for _, n := range cfg.Nodes {
		names = append(names, n.Name)
	}
	for _, a := range cfg.Arbiters {
		names = append(names, a.Name)
	}
	return names
}

func summarise(cfg *config.Config, answers map[string]report.Member) report.Cluster {
	c := report.Cluster{ID: cfg.Cluster, Problems: []string{}, History: []report.Swap{}}
	c.Upstream = report.Upstream{Address: cfg.Upstream.String(), Service: cfg.Upstream.Service}
	c.Arbiters, c.Members = []report.Member{}, rosterOf(answers)
	names := memberNames(cfg, c.Members)
	nodes := len(names) - len(cfg.Arbiters)
	for i, name := range names {
		m, answered := answers[name]
		if !answered {
			m = report.Member{Name: name, Role: report.Unknown}
		}
		c.History, m.History = append(c.History, m.History...), nil
		c.Epoch = max(c.Epoch, m.Epoch)
		if i >= nodes {
			m.Weight = cfg.Arbiters[i-nodes].Weight
			c.Arbiters = append(c.Arbiters, m)
			continue
		}
		m.Node = cmp.Or(m.Node, &report.Node{})
		c.Nodes = append(c.Nodes, m)
		if m.Quorum != nil && (c.Quorum == nil || m.Quorum.Applied > c.Quorum.Applied) {
			c.Quorum = m.Quorum
		}
		// A node that has not tried a FIX venue finds no fault with it.
		c.Upstream.Up = c.Upstream.Up || m.Upstream && (m.FIX == nil || m.FIX.Open)
	}
	// Each member remembers what it saw. The earliest sighting of a swap stands for it.
	slices.SortFunc(c.History, func(a, b report.Swap) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Primary, b.Primary), a.Time.Compare(b.Time))
	})
	c.History = slices.CompactFunc(c.History, func(a, b report.Swap) bool { return a.Epoch == b.Epoch && a.Primary == b.Primary })
	sumKeys(&c)
	judge(cfg, &c)
	return c
}
