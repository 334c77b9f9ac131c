package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/internal/report"
)

// Switchover makes the primary hand over, and waits until another node has taken over.
func (c *Client) Switchover(ctx context.Context) error {
	cfg := c.loop.Env.Config
	before, err := c.Status(ctx)
	switch {
	case err != nil:
		return err
	case before.Primary == nil:
		return c.mode.noPrimary
	}
	if _, err := c.askOnce(ctx, *before.Primary, Request{Op: OpSwitchover}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout+time.Duration(cfg.Failover.BackupMisses)*cfg.Failover.Beat)
	defer cancel()
	swapped := func(answers map[string]report.Member) bool {
		primary := primaryOf(answers)
		return primary != nil && primary.Name != *before.Primary
	}
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if answers, _ := c.survey(ctx, swapped); swapped(answers) {
			return nil
		}
	}
	return fmt.Errorf("%s handed over, but no other node has taken over; see status", *before.Primary)
}

// Promote makes a node primary without an arbiter, unless it hears one that is. In a
// quorum it only lets a node whose file names another upstream stand for election.
func (c *Client) Promote(ctx context.Context, node string) error {
	if err := c.checkNode(ctx, node); err != nil {
		return err
	}
	_, err := c.askOnce(ctx, node, Request{Op: OpPromote})
	return err
}

// Drain keeps a node from being primary, or lets it again.
func (c *Client) Drain(ctx context.Context, node string, drained bool) error {
	if err := c.checkNode(ctx, node); err != nil {
		return err
	}
	if drained {
		return c.Set(ctx, "", "drain."+node, "true")
	}
	return c.Delete(ctx, "", "drain."+node)
}

func (c *Client) checkNode(ctx context.Context, node string) error {
	names, err := c.nodeNames(ctx)
	if err == nil && !slices.Contains(names, node) {
		return c.noSuch("node", node, names)
	}
	return err
}

func (c *Client) noSuch(kind, name string, names []string) error {
	return fmt.Errorf("no %s is named %q: the %s has %q", kind, name, c.mode.nameSource, names)
}
