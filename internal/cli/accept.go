package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
)

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Go on without state that has been lost",
		Long: "Accept that the state which `status` reports as lost or replaced is gone for good,\n" +
			"and let what waits for it go on. Requests may then run again, or never.\n" +
			"If the state still exists, put it back instead.",
	}
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			accepted, err := client.Accept(ctx)
			for _, cause := range accepted {
				fmt.Printf("accepted: %s\n", printable(cause))
			}
			if err == nil && len(accepted) == 0 {
				fmt.Println("no node that answers reports lost state")
			}
			return err
		})
	})
}
