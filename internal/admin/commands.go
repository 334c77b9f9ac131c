package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/report"
)

// Switchover makes the primary hand over, and waits until the backup has taken over.
func (c *Client) Switchover(ctx context.Context) error {
	before, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if before.Primary == nil {
		return errors.New("no node is primary; use promote")
	}
	if err := c.command(ctx, *before.Primary, OpSwitchover); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	backup := before.Nodes[slices.IndexFunc(before.Nodes, func(n report.Member) bool { return n.Name != *before.Primary })].Name
	for {
		reply, err := c.Ask(ctx, backup, Request{Op: OpStatus})
		if err != nil {
			return fmt.Errorf("%s stepped down, but %s has not taken over; see status", *before.Primary, backup)
		}
		if reply.Status != nil && reply.Status.Role == report.Primary {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
}

// Promote makes a node primary without an arbiter, unless it hears one that is.
func (c *Client) Promote(ctx context.Context, node string) error {
	return c.command(ctx, node, OpPromote)
}

// Drain keeps a node from being primary, or lets it again.
func (c *Client) Drain(ctx context.Context, node string, drained bool) error {
	if err := c.checkNode(node); err != nil {
		return err
	}
	if drained {
		return c.Set(ctx, "", "drain."+node, "true")
	}
	return c.Delete(ctx, "", "drain."+node)
}

func (c *Client) checkNode(node string) error {
	cfg := c.loop.Env.Config
	if !slices.ContainsFunc(cfg.Nodes, func(n config.Node) bool { return n.Name == node }) {
		return fmt.Errorf("no node is named %q: the file has %q", node, memberNames(cfg)[:len(cfg.Nodes)])
	}
	return nil
}

func (c *Client) command(ctx context.Context, node string, op Op) error {
	if err := c.checkNode(node); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err := c.Ask(ctx, node, Request{Op: op})
	return err
}
