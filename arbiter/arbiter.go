// Package arbiter runs the service that watches a pair's heartbeats and offers
// the backup the primary's role when the primary fails. No request passes
// through it, and a primary keeps serving without it.
package arbiter

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

// Options configure [Run].
type Options struct {
	Name   string // One of the file's arbiters.
	Logger zerolog.Logger
}

// Run runs an arbiter until ctx ends, and then returns nil.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	return daemon.RunArbiter(ctx, cfg, daemon.ArbiterOptions{Name: opts.Name, Logger: opts.Logger})
}
