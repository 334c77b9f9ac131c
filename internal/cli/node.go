package cli

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/service"
)

func nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node --name NAME",
		Short:   "Run one of the two nodes",
		Long:    "Run one of the two nodes. SIGTERM makes a primary hand over before it stops.\nSIGHUP reloads the keys.",
		Example: "  understudy node --name a",
	}
	name, level := nodes.addName(cmd), addLogLevel(cmd, zerolog.InfoLevel)
	return withConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		return service.RunNode(ctx, cfg, service.NodeOptions{Name: *name, Logger: level.logger()})
	})
}
