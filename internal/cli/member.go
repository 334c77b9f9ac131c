package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/cli/setup"
	"github.com/understudy-ha/understudy/internal/driver/daemon"
)

func memberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "List, add and remove the nodes of a quorum, or recover it",
		Long: "List, add and remove the nodes of a quorum while it runs. To replace a dead host,\n" +
			"remove its node, add the new one, and start that with an empty state directory.",
		Args: flags.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(memberListCommand(), memberAddCommand(), withNodeOrder(&cobra.Command{
		Use:   "remove NAME",
		Short: "Take a node out of the quorum",
		Long:  "Take a node out of the quorum. It is refused if the rest could not go on.",
	}, "no longer a member", (*admin.Client).RemoveMember), withNodeOrder(&cobra.Command{
		Use:   "recover NAME",
		Short: "Rebuild the quorum from one node, when a majority is lost for good",
		Long: "Make a new quorum of one running node's log. That node serves alone until the others,\n" +
			"started with empty state directories, have joined it. Requests that only they held are\n" +
			"lost, and unless the nodes run a service, the old backlog waits for `understudy accept`.",
	}, "the only voter: start the other nodes with empty state directories, and see `status` for what waits for `understudy accept`", (*admin.Client).Recover))
	return cmd
}

func memberListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the members, and which of them vote"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, _ []string) error {
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			members, err := client.Members(ctx)
			if err != nil {
				return err
			}
			if *asJSON {
				return json.NewEncoder(os.Stdout).Encode(members)
			}
			w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "NODE\tADDRESS\tSTANDING")
			for _, m := range members {
				fmt.Fprintf(w, "%s\t%s\t%s\n", m.Name, m.Address, m.Standing)
			}
			return w.Flush()
		})
	})
}

func memberAddCommand() *cobra.Command {
	return flags.WithConfig(&cobra.Command{
		Use:               "add NAME=HOST[:PORT]",
		Short:             "Invite a node to the quorum",
		Long:              "Invite a node to the quorum. Once it runs it copies the log, and votes when it has\ncaught up. NAME alone will do if the file has the node.",
		Example:           "  understudy member add d=10.0.0.4",
		Args:              flags.Takes(1, 2),
		ValidArgsFunction: flags.CompleteNames(daemon.Node),
	}, func(ctx context.Context, cfg *config.Config, args []string) error {
		spec := strings.Join(args, "=")
		for _, n := range cfg.Nodes {
			if n.Name == spec {
				spec += "=" + n.Host().String()
			}
		}
		added, err := setup.ParseNodes([]string{spec})
		if err != nil {
			return err
		}
		n, written := added[0], added[0].Host()
		n.Address, err = written.Lookup(ctx)
		if err != nil {
			return err
		}
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error {
			if err := client.AddMember(ctx, n); err != nil {
				return err
			}
			fmt.Printf(afterAdd, n.Name, written)
			return nil
		})
	})
}

const afterAdd = `%[1]s is invited. Start it with an empty state directory, and give its file and every other

[[node]]
name = "%[1]s"
address = "%[2]s"
`
