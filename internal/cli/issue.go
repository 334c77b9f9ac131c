package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/understudy-ha/understudy/config"
	"github.com/understudy-ha/understudy/internal/admin"
	"github.com/understudy-ha/understudy/internal/cli/flags"
	"github.com/understudy-ha/understudy/internal/keyring"
	"github.com/understudy-ha/understudy/internal/textfile"
	"github.com/understudy-ha/understudy/internal/wire"
)

func issueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "issue NAME --out FILE",
		Short: "Write the key of one terminal",
		Long: "Write a key with which a program can be the terminal NAME, and no other. Install it\n" +
			"on that terminal's host as terminal.key, beside the configuration. It needs the data\n" +
			"key. A name that has been revoked also needs the control key, and a cluster that runs.",
		Example:           "  understudy keys issue desk-7 --out terminal.key",
		Args:              flags.Takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := cmd.Flags().String("out", "", "the `FILE` to write; only an earlier key for NAME is replaced (required)")
	flags.Must(cmd.MarkFlagRequired("out"))
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		return issue(ctx, cfg, args[0], *out)
	})
}

func issue(ctx context.Context, cfg *config.Config, name, path string) error {
	if err := wire.CheckName(name); err != nil {
		return err
	}
	ring, err := keyring.Load("keys.data", cfg.Keys.Data)
	if err != nil {
		return err
	}
	generation := wire.Generation(1)
	unasked := order(ctx, cfg, func(ctx context.Context, client *admin.Client) (err error) {
		generation, err = client.Generation(ctx, name)
		return err
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	// The file may know of a revocation that the cluster could not tell us.
	if old, err := keyring.LoadTerminal(path); unasked != nil && err == nil && old.Name == name {
		generation = old.Generation
	}
	if err := keyring.SaveTerminal(path, ring.Send.Issue(wire.NewTerminal(name, generation))); err != nil {
		return err
	}
	fmt.Printf("%s: the key of terminal %s, from data key %08x\n", path, name, ring.Send.ID())
	if len(ring.Accept) > 0 && !ring.Switched {
		fmt.Fprintln(os.Stderr, "The data key is being rotated: issue this key again after `understudy keys use`.")
	}
	if unasked != nil {
		fmt.Fprintf(os.Stderr, "The cluster could not be asked about revocations. If %s has been revoked, issue its key again with the control key, once the cluster runs.\n", name)
	}
	return nil
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End every key that has been issued for a terminal",
		Long: "End every key that has been issued for NAME, and its streams. A key that is issued\n" +
			"afterwards works. A program that holds the data key is not affected.",
		Args:              flags.Takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return flags.WithConfig(cmd, func(ctx context.Context, cfg *config.Config, args []string) error {
		name := args[0]
		if err := wire.CheckName(name); err != nil {
			return err
		}
		err := order(ctx, cfg, func(ctx context.Context, client *admin.Client) error { return client.Revoke(ctx, name) })
		if err == nil {
			fmt.Printf("every key issued so far for %s is revoked\n", name)
		}
		return err
	})
}

// addKeyFlag gives cmd the --key flag. The function that it returns puts that file
// in place of keys.terminal, and reports whether the flag was given.
func addKeyFlag(cmd *cobra.Command) func(*config.Config) (given bool, err error) {
	path := cmd.Flags().String("key", "", "the `FILE` with the terminal's key (default keys.terminal, or else the data key)")
	return func(cfg *config.Config) (given bool, err error) {
		if *path == "" {
			return false, nil
		}
		cfg.Keys.Terminal, err = filepath.Abs(textfile.Credential(*path))
		if err == nil {
			_, err = keyring.LoadTerminal(cfg.Keys.Terminal) // A missing file must not lead to the data key.
		}
		return true, err
	}
}
