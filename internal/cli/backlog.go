package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/report"
)

func backlogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backlog",
		Short: "See what a quorum has accepted and the upstream has not answered",
		Args:  flags.Takes(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(backlogListCommand(), backlogShowCommand(), backlogSetAsideCommand())
	return cmd
}

// withClient makes cmd call run as an operator.
func withClient(cmd *cobra.Command, run func(ctx context.Context, client *admin.Client, args []string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		return order(ctx, cfg, func(ctx context.Context, client *admin.Client) error { return run(ctx, client, args) })
	})
}

func backlogListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List each stream's unanswered requests",
		Long: "List each stream's first unanswered request, and how many it has from there on.\n" +
			"CRASHES counts the upstream's restarts at which that first one was in flight.",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withClient(cmd, func(ctx context.Context, client *admin.Client, _ []string) error {
		backlog, err := client.Backlog(ctx)
		if err != nil {
			return err
		}
		slices.SortStableFunc(backlog, func(a, b report.BacklogEntry) int { return cmp.Compare(b.Crashes, a.Crashes) })
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(backlog)
		}
		w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(w, "FIRST\tTERMINAL\tREQUESTS\tCRASHES\tHELD BY")
		for _, e := range backlog {
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%s\n", e.First, printable(e.Terminal), e.Requests, e.Crashes, cmp.Or(e.HeldBy, "-"))
		}
		return w.Flush()
	})
}

func backlogShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show STREAM:SEQ", Short: "Show a request of the backlog", Args: flags.Takes(1, 1)}
	format := addContentFlags(cmd)
	return withClient(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		var id report.RequestID
		if err := id.UnmarshalText([]byte(args[0])); err != nil {
			return err
		}
		content, err := client.Content(ctx, id)
		if err != nil {
			return err
		}
		return format.print(shown{Content: content})
	})
}

func backlogSetAsideCommand() *cobra.Command {
	return withClient(&cobra.Command{
		Use:   "set-aside STREAM:SEQ",
		Short: "Move a request to the dead letters, so that those after it go on",
		Args:  flags.Takes(1, 1),
	}, func(ctx context.Context, client *admin.Client, args []string) error {
		var id report.RequestID
		if err := id.UnmarshalText([]byte(args[0])); err != nil {
			return err
		}
		number, err := client.SetAside(ctx, id)
		if err == nil {
			fmt.Printf("it is dead letter %d\n", number)
		}
		return err
	})
}

// shown is a request, with its dead letter if it is one.
type shown struct {
	*report.DeadLetter
	report.Content
}

type contentFormat struct{ json, body bool }

func addContentFlags(cmd *cobra.Command) *contentFormat {
	f := new(contentFormat)
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON, with the body in base 64")
	cmd.Flags().BoolVar(&f.body, "body", false, "print the body alone, byte for byte")
	cmd.MarkFlagsMutuallyExclusive("json", "body")
	return f
}

func (f *contentFormat) print(s shown) error {
	switch {
	case f.json:
		return json.NewEncoder(os.Stdout).Encode(s)
	case f.body:
		_, err := os.Stdout.Write(s.Body)
		return err
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if s.DeadLetter != nil {
		writeLetter(w, s.DeadLetter)
	}
	writeField(w, "key", s.Key)
	if !s.Deadline.IsZero() {
		writeField(w, "deadline", s.Deadline.Local().Format(tableTime))
	}
	writeField(w, "head", s.Head)
	fmt.Fprintf(w, "body\t%s\n", printable(string(s.Body)))
	return w.Flush()
}

// writeField leaves out a field that is empty.
func writeField(w io.Writer, name, value string) {
	if value != "" {
		fmt.Fprintf(w, "%s\t%s\n", name, printable(value))
	}
}
