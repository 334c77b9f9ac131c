package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

// order connects as an operator and gives the cluster one order.
func order(ctx context.Context, cfg *config.Config, give func(context.Context, *admin.Client) error) error {
	client, err := admin.Dial(cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	return give(ctx, client)
}

// withNodeOrder makes cmd give an order about the node that its argument names,
// and then print that the node is in the given state.
func withNodeOrder(cmd *cobra.Command, state string, give func(*admin.Client, context.Context, string) error) *cobra.Command {
	cmd.Args = flags.Takes(1, 1)
	cmd.ValidArgsFunction = flags.CompleteNames(daemon.Node)
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		name := args[0]
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			if err := give(client, ctx, name); err != nil {
				return err
			}
			fmt.Printf("%s is %s\n", name, state)
			return nil
		})
	})
}
