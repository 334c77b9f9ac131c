package cli

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/node"
)

func nodeCommand() *cobra.Command {
	return flags.NodeCommand(func(ctx context.Context, cfg *config.Config, name string, log zerolog.Logger) error {
		return node.Run(ctx, cfg, node.Options{Name: name, Logger: log})
	})
}
