package cli

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/arbiter"
	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/cli/flags"
)

func arbiterCommand() *cobra.Command {
	return flags.ArbiterCommand(func(ctx context.Context, cfg *config.Config, name string, log zerolog.Logger) error {
		return arbiter.Run(ctx, cfg, arbiter.Options{Name: name, Logger: log})
	})
}
