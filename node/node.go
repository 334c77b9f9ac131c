// Package node runs one node of a gateway. The primary forwards requests to the
// upstream and returns their outcomes. The backup overhears both, and so can take
// over without ever having been sent a copy.
package node

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/service"
)

// Options configure [Run].
type Options struct {
	Name   string // One of the file's nodes.
	Logger zerolog.Logger
}

// Run runs a node until ctx ends. A primary then hands its role to the backup,
// if that is ready, and Run returns nil.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	return service.RunNode(ctx, cfg, service.NodeOptions{Name: opts.Name, Logger: opts.Logger})
}
