package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
)

func switchoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "switchover",
		Short: "Hand the primary's role to a backup",
		Long:  "Hand the primary's role to a backup. It is refused if none is ready.",
	}
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			if err := client.Switchover(ctx); err != nil {
				return err
			}
			// The order was carried out, so a status that fails is no reason to repeat it.
			if status, err := client.Status(ctx); err == nil && status.Primary != nil {
				fmt.Printf("%s is primary\n", *status.Primary)
			}
			return nil
		})
	})
}
