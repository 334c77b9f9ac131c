package admin

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

// An AuditPage is a part of a FIX session's audit trail. The last has no records.
type AuditPage struct {
	Records []report.AuditRecord `json:"records"`
	Next    report.AuditCursor   `json:"next"`
}

// Audit passes on a node's audit trail, oldest first. With no name it asks the primary,
// or else any node that is up.
func (c *Client) Audit(ctx context.Context, node string, each func(report.AuditRecord) (more bool)) error {
	if node == "" {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		for _, n := range status.Nodes {
			if n.Role == report.Primary || n.Up && node == "" {
				node = n.Name
			}
		}
		node = cmp.Or(node, status.Nodes[0].Name)
	}
	if err := c.checkNode(ctx, node); err != nil {
		return err
	}
	for from := (report.AuditCursor{}); ; {
		reply, err := c.askOnce(ctx, node, Request{Op: OpAudit, Audit: &from})
		if err != nil || reply.Audit == nil || len(reply.Audit.Records) == 0 {
			return err
		}
		for _, r := range reply.Audit.Records {
			if !each(r) {
				return nil
			}
		}
		from = reply.Audit.Next
	}
}

// NewPeriod has the FIX session start again from number 1, and returns the new generation.
func (c *Client) NewPeriod(ctx context.Context) (int, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return 0, err
	}
	next := 0
	for _, n := range status.Nodes {
		if n.Node != nil && n.FIX != nil {
			next = max(next, n.FIX.Generation+1)
		}
	}
	if next == 0 {
		return 0, errors.New("no node with a FIX session answers, so the present period is not known")
	}
	return next, c.Set(ctx, "", settings.FIXGenerationKey, strconv.Itoa(next))
}
