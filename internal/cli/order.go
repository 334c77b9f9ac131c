package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
)

// A memberKind is the nodes or the arbiters.
type memberKind struct {
	noun  string
	names func(*config.Config) []string
}

var (
	nodes = memberKind{"node", func(cfg *config.Config) (names []string) {
		for _, n := range cfg.Nodes {
			names = append(names, n.Name)
		}
		return names
	}}
	arbiters = memberKind{"arbiter", func(cfg *config.Config) (names []string) {
		for _, a := range cfg.Arbiters {
			names = append(names, a.Name)
		}
		return names
	}}
)

func (k memberKind) complete(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	cfg, err := config.Load(cmd.Flag("config").Value.String())
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return k.names(cfg), cobra.ShellCompDirectiveNoFileComp
}

// addName gives a service its --name flag.
func (k memberKind) addName(cmd *cobra.Command) *string {
	name := cmd.Flags().String("name", "", "this "+k.noun+"'s `NAME` in the configuration (required)")
	must(cmd.MarkFlagRequired("name"))
	must(cmd.RegisterFlagCompletionFunc("name", k.complete))
	return name
}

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
	cmd.Args = takes(1, 1)
	cmd.ValidArgsFunction = nodes.complete
	return withConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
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
