package cli

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

func arbiterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "arbiter --name NAME",
		Short:   "Run an arbiter",
		Long:    "Run an arbiter, which decides which node is primary. SIGHUP reloads its key.",
		Example: "  understudy arbiter --name x",
	}
	name, level := arbiters.addName(cmd), addLogLevel(cmd, zerolog.InfoLevel)
	http := addHTTP(cmd)
	return withConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		return daemon.RunArbiter(ctx, cfg, daemon.ArbiterOptions{Name: *name, Logger: level.logger(), HTTP: *http})
	})
}
