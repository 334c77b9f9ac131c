package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/terminal"
)

// namesTimeout bounds each question about names.
const namesTimeout = 30 * time.Second

// A nameDirectory is a way to the upstream's names: a terminal, or an operator's client.
type nameDirectory interface {
	Names(ctx context.Context) ([]terminal.NamedStream, error)
	DeleteName(ctx context.Context, terminal, name string) error
	Close() error
}

type operatorNames struct{ *admin.Client }

func (o operatorNames) Names(ctx context.Context) (list []terminal.NamedStream, _ error) {
	text, err := o.Client.Names(ctx)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	return list, err
}

// dialNames prefers the control key, and falls back on a terminal's.
func dialNames(ctx context.Context, cfg *config.Config) (nameDirectory, error) {
	client, err := admin.Dial(cfg)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return terminal.Dial(ctx, cfg, terminal.Options{})
	}
	return operatorNames{client}, err
}

func namesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "names",
		Short: "List and delete named streams",
		Long: "The upstream keeps each named stream, and what its holder has not read, until it is\n" +
			"finished or deleted. The control key and the data key reach every name, and a\n" +
			"terminal's key its own.",
		Args: flags.Takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(namesListCommand(), namesDeleteCommand())
	return cmd
}

// withNames gives run the names that --terminal selects.
func withNames(cmd *cobra.Command, run func(context.Context, nameDirectory, []terminal.NamedStream, []string) error) *cobra.Command {
	only := cmd.Flags().String("terminal", "", "only the names that the terminal `NAME` holds, or held last")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		directory, err := dialNames(ctx, cfg)
		if err != nil {
			return err
		}
		defer directory.Close()
		listing, cancel := context.WithTimeout(ctx, namesTimeout)
		defer cancel()
		list, err := directory.Names(listing)
		if err != nil {
			return err
		}
		list = slices.DeleteFunc(list, func(n terminal.NamedStream) bool { return *only != "" && n.Terminal != *only })
		return run(ctx, directory, list, args)
	})
}

func namesListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the named streams, and what each has unread"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withNames(cmd, func(_ context.Context, _ nameDirectory, list []terminal.NamedStream, _ []string) error {
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(list)
		}
		w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(w, "TERMINAL\tNAME\tKEY\tSTATE\tNEXT\tUNREAD\tSIZE")
		for _, n := range list {
			key, state := "data", "idle"
			if n.Owned {
				key = "own"
			}
			if n.Open {
				state = "open"
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%d\t%s\n", printable(n.Terminal), printable(n.Name), key, state, n.Next, n.Unread, humanize.IBytes(uint64(n.UnreadBytes)))
		}
		return w.Flush()
	})
}

func namesDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete {NAME... | --terminal NAME --all}",
		Short: "Delete names that no stream has open, with what is unread",
		Long: "Delete names that no stream has open, with their unread outcomes and events. A\n" +
			"name's next holder starts from 1, so a job that resumes it sends everything again.",
	}
	all := cmd.Flags().Bool("all", false, "delete every idle name of --terminal")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *all == (len(args) > 0) || *all && cmd.Flag("terminal").Value.String() == "" {
			return errors.New("give the names to delete, or else --terminal NAME --all")
		}
		return nil
	}
	return withNames(cmd, func(ctx context.Context, directory nameDirectory, list []terminal.NamedStream, args []string) error {
		chosen, err := chooseNames(list, args)
		if err != nil {
			return err
		}
		for _, n := range chosen {
			deleting, cancel := context.WithTimeout(ctx, namesTimeout)
			err := directory.DeleteName(deleting, n.Terminal, n.Name)
			cancel()
			if err != nil {
				return fmt.Errorf("%s: %w", printable(n.Name), err)
			}
			fmt.Printf("deleted %s, of %s, with %d unread\n", printable(n.Name), printable(n.Terminal), n.Unread)
		}
		return nil
	})
}

// chooseNames finds each of the names, or else all that are idle.
func chooseNames(list []terminal.NamedStream, names []string) (chosen []terminal.NamedStream, _ error) {
	if len(names) == 0 {
		return slices.DeleteFunc(list, func(n terminal.NamedStream) bool { return n.Open }), nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found := slices.DeleteFunc(slices.Clone(list), func(n terminal.NamedStream) bool { return n.Name != name })
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("there is no name %q: see `understudy names list`", name)
		case len(found) > 1:
			return nil, fmt.Errorf("%d terminals have the name %q: choose one with --terminal", len(found), name)
		}
		chosen = append(chosen, found[0])
	}
	return chosen, nil
}
