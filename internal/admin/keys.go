package admin

import (
	"context"
	"time"

	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/wire"
)

// Generation returns the generation that a key for a terminal must have to work.
func (c *Client) Generation(ctx context.Context, terminal string) (wire.Generation, error) {
	value, err := c.revocation(ctx, terminal)
	return settings.Generation(value), err
}

// Revoke ends every key that has been issued for a terminal.
func (c *Client) Revoke(ctx context.Context, terminal string) error {
	value, err := c.revocation(ctx, terminal)
	if err != nil {
		return err
	}
	return c.Set(ctx, "", settings.RevokedKey(terminal), settings.Revocation(value, time.Now()))
}

func (c *Client) revocation(ctx context.Context, terminal string) (string, error) {
	value, ok, err := c.Get(ctx, "", settings.RevokedKey(terminal))
	if !ok {
		return "", err
	}
	return value, nil
}
