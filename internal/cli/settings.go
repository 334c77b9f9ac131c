package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/machine/settings"
	"github.com/understudy-ha/understudy/internal/report"
)

func settingsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "settings",
		Short: "Halt, block or limit traffic, and keep values for Processors",
		Long: `Read and write the live settings. A write needs a majority of the members, but no primary.

  halt             true, or "true: REASON": stop all requests
  block.TERMINAL   the same, for one terminal
  rate.TERMINAL    requests a second
  revoked.TERMINAL written by "keys revoke"; deleting it brings the old keys back
  drain.NODE       true: keep the node from being primary
  fix.logout       true: keep the FIX session closed
  app.NAME         a line of text, for Processors`,
		Example: "  understudy settings set halt 'true: market closed'\n  understudy settings delete halt\n  understudy settings set rate.desk-7 500",
		Args:    flags.Takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	list := &cobra.Command{Use: "list", Short: "List the live, staged and deleted settings"}
	asJSON := list.Flags().Bool("json", false, "print JSON, one line for each")
	cmd.AddCommand(
		withVia(&cobra.Command{Use: "set KEY VALUE", Short: "Write a setting"}, 2,
			func(ctx context.Context, client *admin.Client, via string, args []string) error {
				return client.Set(ctx, via, args[0], args[1])
			}),
		withVia(&cobra.Command{Use: "delete KEY", Short: "Remove a setting"}, 1,
			func(ctx context.Context, client *admin.Client, via string, args []string) error {
				return client.Delete(ctx, via, args[0])
			}),
		withVia(&cobra.Command{Use: "get KEY", Short: "Print a setting's value; exit 1 if it has none"}, 1, getSetting),
		withVia(list, 0, func(ctx context.Context, client *admin.Client, via string, _ []string) error {
			items, err := client.List(ctx, via)
			if err != nil {
				return err
			}
			if *asJSON {
				return encodeSettings(items)
			}
			return tabulateSettings(items)
		}),
	)
	return cmd
}

// withVia makes cmd take so many arguments and the --via flag, and run as an operator.
func withVia(cmd *cobra.Command, arguments int, run func(ctx context.Context, client *admin.Client, via string, args []string) error) *cobra.Command {
	via := cmd.Flags().String("via", "", "the `NAME` of the node or arbiter to ask (default: those that answer)")
	cmd.Args, cmd.ValidArgsFunction = flags.Takes(arguments, arguments), cobra.NoFileCompletions
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error { return run(ctx, client, *via, args) })
	})
}

func getSetting(ctx context.Context, client *admin.Client, via string, args []string) error {
	value, ok, err := client.Get(ctx, via, args[0])
	if err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("%s is not set", args[0])
	}
	_, err = fmt.Println(value)
	return err
}

func encodeSettings(items []settings.Item) error {
	type line struct {
		Key     string         `json:"key"`
		Value   string         `json:"value"`
		Deleted bool           `json:"deleted"`
		State   settings.State `json:"state"`
		Stamp   string         `json:"stamp"`
		Via     string         `json:"via"`
	}
	out := json.NewEncoder(os.Stdout)
	for _, i := range items {
		if err := out.Encode(line{i.Key, i.Value, i.Deleted, i.State, i.Stamp.String(), i.Via}); err != nil {
			return err
		}
	}
	return nil
}

func tabulateSettings(items []settings.Item) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "KEY\tSTATE\tSTAMP\tVIA\tVALUE\n")
	for _, i := range items {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", i.Key, i.State, i.Stamp, i.Via, valueOrDeleted(i.Value, i.Deleted))
	}
	return w.Flush()
}

func valueOrDeleted(value string, deleted bool) string {
	if deleted {
		return "(deleted)"
	}
	return value
}

// writeSettings adds the settings to a status table, if there is anything to say.
func writeSettings(w *tabwriter.Writer, s report.Settings) {
	if s.Blocked+s.Limited+s.App > 0 {
		fmt.Fprintf(w, "\nsettings  terminals blocked: %d, limited: %d; app keys: %d\n", s.Blocked, s.Limited, s.App)
	}
	if len(s.Changes) > 0 {
		fmt.Fprint(w, "\nTIME\tVIA\tSETTING\tVALUE\n")
	}
	for _, c := range s.Changes {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Time.Local().Format(tableTime), c.Via, c.Key, valueOrDeleted(c.Value, c.Deleted))
	}
}
