package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

// NodeMain is Main for a program that is a node and nothing else. Its flags
// complete the options that prepare returns.
func NodeMain(args []string, prepare func(name string, log zerolog.Logger) daemon.NodeOptions) int {
	cmd := nodeCommand(prepare)
	program := filepath.Base(os.Args[0])
	cmd.Use, cmd.Example = program+" --name NAME", "  "+program+" --name a"
	cmd.CompletionOptions.DisableDefaultCmd = true
	return execute(cmd, args)
}

func plainNode(name string, log zerolog.Logger) daemon.NodeOptions {
	return daemon.NodeOptions{Name: name, Logger: log}
}

func nodeCommand(prepare func(string, zerolog.Logger) daemon.NodeOptions) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node --name NAME",
		Short:   "Run a node of a pair or a quorum",
		Long:    "Run a node. SIGTERM makes a primary hand over before it stops.\nSIGHUP reloads the keys.",
		Example: "  understudy node --name a",
	}
	name, level := nodes.addName(cmd), addLogLevel(cmd, zerolog.InfoLevel)
	http := addHTTP(cmd)
	return withConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		opts := prepare(*name, level.logger())
		opts.HTTP = *http
		return daemon.RunNode(ctx, cfg, opts)
	})
}
