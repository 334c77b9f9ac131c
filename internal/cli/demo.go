package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/internal/cli/demo"
	"github.com/understudy-ha/understudy/internal/cli/flags"
)

func demoCommand() *cobra.Command {
	var o demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Kill a primary under load, and audit the result",
		Long: "Start an arbiter, two nodes and an upstream as real processes on the loopback\n" +
			"interface, publish through them, kill the primary midway, and audit what the\n" +
			"upstream got. It needs no root and no file, and leaves nothing behind.",
		Args:              flags.Takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe must leave time to clean up, too.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return demo.Run(ctx, os.Stdout, o)
		},
	}
	cmd.Flags().BoolVar(&o.Web, "web", false, "then keep the cluster running under load, with its dashboard")
	cmd.Flags().BoolVar(&o.Quorum, "quorum", false, "start three nodes and no arbiter, without multicast")
	cmd.Flags().BoolVar(&o.FIX, "fix", false, "send orders to a built-in FIX venue, and audit there")
	cmd.MarkFlagsMutuallyExclusive("fix", "quorum")
	cmd.MarkFlagsMutuallyExclusive("fix", "web")
	return cmd
}
